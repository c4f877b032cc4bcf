//! A counter in each actor framework, which is asked a million times, or sent a million messages and asked once.

use crate::executors::{Peer, Tokio};

pub fn in_a_tokio_task<T: Send + 'static>(main: impl Future<Output = T> + Send + 'static) -> T {
    Tokio::block_on(async |_| tokio::spawn(main).await.unwrap())
}

pub mod on_actix {
    use std::time::Duration;

    use actix::prelude::*;

    use crate::workloads::{kernel::MILLION, timed};

    struct Counter(u64);
    struct Add;

    impl Actor for Counter {
        type Context = Context<Self>;
    }

    impl Message for Add {
        type Result = u64;
    }

    impl Handler<Add> for Counter {
        type Result = u64;

        fn handle(&mut self, _: Add, _: &mut Context<Self>) -> u64 {
            self.0 += 1;
            self.0
        }
    }

    pub fn count<const ASKS: bool>() -> Duration {
        let main = timed(async {
            let counter = Counter(0).start();
            for total in 1..=MILLION {
                if ASKS { assert_eq!(counter.send(Add).await, Ok(total)) } else { counter.do_send(Add) }
            }
            assert_eq!(counter.send(Add).await, Ok(MILLION + 1));
        });
        System::new().block_on(async { actix::spawn(main).await.unwrap() })
    }
}

pub mod on_kameo {
    use std::time::Duration;

    use kameo::prelude::*;

    use crate::workloads::{kernel::MILLION, timed};

    #[derive(Actor)]
    struct Counter(u64);
    struct Add;

    impl Message<Add> for Counter {
        type Reply = u64;

        async fn handle(&mut self, _: Add, _: &mut Context<Self, u64>) -> u64 {
            self.0 += 1;
            self.0
        }
    }

    pub fn count<const ASKS: bool>() -> Duration {
        super::in_a_tokio_task(timed(async {
            let counter = Counter::spawn_with_mailbox(Counter(0), kameo::mailbox::unbounded());
            counter.wait_for_startup().await;
            for total in 1..=MILLION {
                assert!(if ASKS {
                    counter.ask(Add).send().await.unwrap() == total
                } else {
                    counter.tell(Add).try_send().is_ok()
                });
            }
            assert_eq!(counter.ask(Add).send().await.unwrap(), MILLION + 1);
        }))
    }
}

pub mod on_ractor {
    use std::time::Duration;

    use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort, call};

    use crate::workloads::{kernel::MILLION, timed};

    struct Counter;
    type Request = Option<RpcReplyPort<u64>>;

    impl Actor for Counter {
        type Msg = Request;
        type State = u64;
        type Arguments = ();

        async fn pre_start(&self, _: ActorRef<Request>, (): ()) -> Result<u64, ActorProcessingErr> {
            Ok(0)
        }

        async fn handle(
            &self,
            _: ActorRef<Request>,
            request: Request,
            total: &mut u64,
        ) -> Result<(), ActorProcessingErr> {
            *total += 1;
            Ok(request.map_or(Ok(()), |reply| reply.send(*total))?)
        }
    }

    pub fn count<const ASKS: bool>() -> Duration {
        super::in_a_tokio_task(timed(async {
            let (counter, _) = Actor::spawn(None, Counter, ()).await.unwrap();
            for total in 1..=MILLION {
                assert!(if ASKS { call!(counter, Some).unwrap() == total } else { counter.cast(None).is_ok() });
            }
            assert_eq!(call!(counter, Some).unwrap(), MILLION + 1);
        }))
    }
}

/// Its handlers cannot suspend, and it has no mailboxes: a message is a closure in one queue.
pub mod on_stakker {
    use std::time::{Duration, Instant};

    use stakker::{ActorOwn, CX, Ret, Stakker, actor, call, query, ret, ret_nop, ret_some_to};

    use crate::workloads::kernel::MILLION;

    struct Counter(u64);

    impl Counter {
        fn init(_: CX![]) -> Option<Self> {
            Some(Self(0))
        }

        fn add(&mut self, _: CX![], request: Option<Ret<u64>>) {
            self.0 += 1;
            if let Some(reply) = request {
                ret!([reply], self.0);
            }
        }

        fn total(&mut self, _: CX![]) -> u64 {
            self.0
        }
    }

    struct Asker(ActorOwn<Counter>);

    impl Asker {
        fn init(_: CX![], counter: ActorOwn<Counter>) -> Option<Self> {
            Some(Self(counter))
        }

        fn answer(&mut self, cx: CX![], total: u64) {
            if total < MILLION {
                let reply = ret_some_to!([cx], answer() as (u64));
                call!([self.0], add(Some(reply)));
            }
        }
    }

    pub fn count<const ASKS: bool>() -> Duration {
        let began = Instant::now();
        let stakker = &mut Stakker::new(began);
        let counter = actor!(stakker, Counter::init(), ret_nop!());
        let asker = actor!(stakker, Asker::init(counter.owned()), ret_nop!());
        if ASKS {
            call!([asker], answer(0))
        } else {
            (0..MILLION).for_each(|_| call!([counter], add(None)))
        }
        stakker.run(began, false);
        assert_eq!(query!([counter, stakker], total()), Some(MILLION));
        began.elapsed()
    }
}
