//! What a user writes, in a crate of edition 2021 that forbids `unsafe`.
#![cfg(test)]
#![forbid(unsafe_code)]

#[cfg(not(loom))]
mod attribute;
#[cfg(loom)]
mod models;
