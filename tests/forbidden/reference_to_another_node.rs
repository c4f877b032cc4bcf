// `&Vec<u8>` cannot be sent to another node
use fiberize::node::Peer;

pub async fn spawn(peer: Peer, argument: &'static Vec<u8>) {
    drop(peer.spawn::<()>("job", argument).await);
}
