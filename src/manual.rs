//! The manual. Begin with the [guide], and then the page for your [host](hosts).
//!
//! | Page | Topic |
//! |---|---|
//! | [Guide](guide) | which form suits your code, with a recipe for each |
//! | [Hosts](hosts) | frame loops, Bevy, egui, event loops that sleep, and tokio |
//! | [The web](web) | a page, Node, and a pool of workers |
//! | [The deadline](deadline) | what is promised, turns and priorities, clocks |
//! | [Fibers](fibers) | the syscalls, the tree, groups, cancelling, failure, timers |
//! | [Inspecting](inspect) | long steps, snapshots, traces |
//! | [Coming from](coming_from) | tokio, Erlang or JavaScript generators |
//! | [Cores](cores) | an executor per core, parallel loops, `fork`, task graphs |
//! | [Actors](actors) | mailboxes, links, supervisors, and the differences from Erlang |
//! | [Promises](promises) | chains, waiting on yourself, deadlock |
//! | [Nodes](nodes) | actors across heaps: in memory, on workers, over NATS |
//! | [Testing](testing) | the simulator, and loom |
//! | [Performance](performance) | figures, and how to measure them |
//! | [Architecture](architecture) | layers, the paths of a spawn and an ask, `unsafe` |

use fiberize_macros::manual_page;

#[manual_page]
pub mod actors {}

#[manual_page]
pub mod architecture {}

#[manual_page]
pub mod coming_from {}

#[manual_page]
pub mod cores {}

#[manual_page]
pub mod deadline {}

#[manual_page]
pub mod fibers {}

#[manual_page]
pub mod guide {}

#[manual_page]
pub mod hosts {}

#[manual_page]
pub mod inspect {}

#[cfg(any(not(doctest), feature = "node"))]
#[manual_page]
pub mod nodes {}

#[manual_page]
pub mod performance {}

#[manual_page]
pub mod promises {}

#[manual_page]
pub mod testing {}

// `.ci/check_web_manual.mjs` builds its program for wasm, and runs that in a browser.
#[cfg(not(doctest))]
#[manual_page]
pub mod web {}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
