// `Rc<u8>` cannot be sent to another node
use fiberize::node::Peer;

pub async fn spawn(peer: Peer, argument: std::rc::Rc<u8>) {
    drop(peer.spawn::<()>("job", argument).await);
}
