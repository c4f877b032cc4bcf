// `Fiber` cannot be sent to another node
use fiberize::node::Peer;

pub async fn spawn(peer: Peer, argument: fiberize::Fiber) {
    drop(peer.spawn::<()>("job", argument).await);
}
