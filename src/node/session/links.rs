//! Links between an actor of this node and one of the peer, on which both nodes must come to agree.
//!
//! For each pair, one node *decides*: the changes count in the order in which that node makes or hears of them. The other node
//! makes its own changes at once, and has each confirmed. Until then it ignores those of the deciding node, which all come
//! earlier in that order. So both end with the last change.
//!
//! Changing a tie and queuing its frame are one act, under the lock of `Session::unconfirmed_links`.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Outgoing, Session};
use crate::actor::{AnyPid, Link};
use crate::node::Loss;
use crate::node::transfer::Attachments;
use crate::node::wire::{Frame, LinkKind};

/// By the serials of our actor and of theirs: how many of this node's changes have yet to be confirmed.
pub(super) type UnconfirmedLinks = BTreeMap<(u64, u64), usize>;

impl Session {
    /// `Less` if this node decides for the pair. It is `Equal` for an actor's link to itself, by way of its own node.
    fn precedence(&self, (ours, theirs): (u64, u64)) -> Ordering {
        (self.node.life, ours).cmp(&(self.life, theirs))
    }

    /// Calls `tie`, and if that has set the link, tells the peer.
    pub(super) fn set_link(
        self: &Arc<Self>,
        ours: &AnyPid,
        theirs: u64,
        kind: Option<Link>,
        tie: &mut dyn FnMut() -> bool,
    ) {
        let (pair, mut attached) = ((ours.id().serial(), theirs), Attachments::default());
        let frame = Frame::Link { actor: theirs, with: self.address_of(ours, &mut attached), kind: kind.map(LinkKind) };
        let outgoing = Outgoing::new(&frame, attached);
        let mut unconfirmed = self.unconfirmed_links.lock();
        if tie() {
            let state = self.state.lock();
            if self.precedence(pair).is_gt() && !state.is_lost {
                *unconfirmed.entry(pair).or_default() += 1;
            }
            self.commit_holding(state, outgoing, unconfirmed);
        }
    }

    /// Follows a change that the peer has made.
    pub(super) fn on_link(self: &Arc<Self>, ours: &AnyPid, theirs: &AnyPid, kind: Option<Link>) {
        let pair = (ours.id().serial(), theirs.id().serial());
        let unconfirmed = self.unconfirmed_links.lock();
        let tied = (!unconfirmed.contains_key(&pair)).then(|| ours.tie_link(theirs, kind));
        if self.precedence(pair).is_lt() {
            let confirmation = Frame::LinkConfirmed { actor: pair.1, with: pair.0 };
            self.commit_holding(self.state.lock(), Outgoing::new(&confirmation, Attachments::default()), unconfirmed);
        } else {
            drop(unconfirmed);
        }
        if let Some(Ok(finish)) = tied {
            finish();
        }
    }

    pub(super) fn on_link_confirmed(&self, pair: (u64, u64)) -> Result<(), Loss> {
        let mut unconfirmed = self.unconfirmed_links.lock();
        let left = unconfirmed.remove(&pair).ok_or(Loss::Malformed)? - 1;
        if left > 0 {
            unconfirmed.insert(pair, left);
        }
        Ok(())
    }
}
