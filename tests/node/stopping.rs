//! Orderly stops of actors that a peer has spawned.

use fiberize::actor::{Actor, Context, Exit, Mailbox, Reply, serve};

use crate::conformance::Cluster;
use crate::memory::in_memory;
use crate::support::test;

/// Answers the request that it was given when it stops.
struct Tidy(Option<Reply<u32>>);

impl Actor for Tidy {
    type Message = Reply<u32>;

    async fn handle(&mut self, reply: Reply<u32>, _: &mut Context<Self>) -> Result<(), Exit> {
        self.0 = Some(reply);
        Ok(())
    }

    async fn stopping(&mut self, _: &Exit, _: &mut Context<Self>) {
        self.0.take().unwrap().send(7);
    }
}

#[test]
fn a_signal_straight_after_the_spawn_loses_no_mail() {
    in_memory(async |cluster| {
        let far = cluster.add("far").await;
        far.offer("tidy", async |mailbox: Mailbox<_>, (): ()| serve(Tidy(None), mailbox).await);
        let peer = cluster.node().connect("far").await.unwrap();
        let tidy = peer.spawn::<Reply<u32>>("tidy", ()).await.unwrap();
        let answer = tidy.ask(|reply| reply);
        tidy.signal(&tidy, Exit::Shutdown);
        assert_eq!((answer.await, tidy.exited().await), (Ok(7), Exit::Shutdown));
    });
}
