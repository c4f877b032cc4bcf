// another heap can only be given a copy
use fiberize::node::Peer;

pub async fn spawn(peer: Peer) {
    drop(peer.spawn::<()>("job", || 1).await);
}
