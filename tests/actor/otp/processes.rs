#![expect(clippy::await_holding_refcell_ref, reason = "one fiber at a time reads a puppet's mailbox")]

use fiberize::actor::Link::Failure;
use fiberize::actor::{self, AskError, Builder, Event, Exit, Mailbox, Registry, RegistryError, SendError};
use fiberize::time::timeout;
use fiberize::{checkpoint, current, park};

use crate::stage::{Puppet, Stage, boom, crash, message, note, request, runner};
use crate::support::{Rig, Shelf, finish, ms, test};

fn link(pairs: &[(&Puppet, &Puppet)]) {
    for (one, other) in pairs.iter() {
        one.link(other, Failure).unwrap();
    }
}

#[test]
fn link_normal_exit() {
    let mut stage = Stage::new();
    let [a, b] = stage.cast("AB");
    link(&[(&a, &b)]);
    stage.quit(&b, Exit::Normal);
    assert_eq!([stage.fates(&[&a]), stage.mail(&a)], ["A=alive", "[]"]);
}

#[test]
fn link_crash_both_directions() {
    let mut stage = Stage::new();
    let [a, b, c, d] = stage.cast("ABCD");
    link(&[(&a, &b), (&c, &d)]);
    stage.quit(&b, boom());
    stage.quit(&c, Exit::Shutdown);
    assert_eq!(stage.fates(&[&a, &d]), "A=dead(boom); D=dead(shutdown)");
}

#[test]
fn link_chain() {
    let mut stage = Stage::new();
    let [a, b, c, d] = stage.cast("ABCD");
    link(&[(&a, &b), (&b, &c), (&c, &d)]);
    a.kill();
    assert_eq!(stage.fates(&[&a, &b, &c, &d]), "A=dead(killed); B=dead(killed); C=dead(killed); D=dead(killed)");
}

#[test]
fn link_cycle() {
    let mut stage = Stage::new();
    let [a, b, c, t] = stage.cast("ABCT");
    link(&[(&a, &b), (&b, &c), (&c, &a), (&t, &c)]);
    stage.quit(&a, boom());
    assert_eq!(stage.fates(&[&a, &b, &c]), "A=dead(boom); B=dead(boom); C=dead(boom)");
    assert_eq!(stage.mail(&t), "[exit(C,boom)]");
}

#[test]
fn link_duplicate() {
    let mut stage = Stage::new();
    let [t, a, v, b] = stage.cast("TAVB");
    link(&[(&t, &a), (&t, &a), (&a, &t), (&v, &b), (&v, &b)]);
    v.unlink(&b);
    stage.quit(&a, boom());
    stage.quit(&b, boom());
    assert_eq!([stage.mail(&t), stage.fates(&[&v])], ["[exit(A,boom)]", "V=alive"]);
}

#[test]
fn link_self() {
    let mut stage = Stage::new();
    let [a] = stage.cast("A");
    assert_eq!((a.link(&a, Failure), a.info().links, stage.fates(&[&a])), (Ok(()), vec![], "A=alive".into()));
}

#[test]
fn link_dead_target() {
    let mut stage = Stage::new();
    let [d, t, a] = stage.cast("DTA");
    stage.quit(&d, boom());
    assert!(t.link(&d, Failure).is_ok() && a.link(&d, Failure).is_err());
    assert_eq!([stage.mail(&t), stage.fates(&[&a]), stage.mail(&a)], ["[exit(D,noproc)]", "A=alive", "[]"]);
}

#[test]
fn link_unlink() {
    let mut stage = Stage::new();
    let [a, b, t, c] = stage.cast("ABTC");
    link(&[(&a, &b), (&t, &c)]);
    b.unlink(&a);
    stage.quit(&b, boom());
    stage.quit(&c, boom());
    t.unlink(&c);
    assert_eq!([stage.fates(&[&a]), stage.mail(&t)], ["A=alive", "[exit(C,boom)]"]);
}

#[test]
fn link_spawn_dies_at_once() {
    let mut stage = Stage::new();
    let [t, a, b] = stage.cast("TAB");
    for (parent, reason) in [(&t, boom()), (&a, boom()), (&b, Exit::Normal)] {
        let child = Builder::new().link(parent, Failure).spawn_on(&stage.rig.spawner(), async |_: Mailbox<()>| reason);
        stage.name(&child, "C");
    }
    assert_eq!([stage.mail(&t), stage.fates(&[&a, &b])], ["[exit(C,boom)]", "A=dead(boom); B=alive"]);
}

#[test]
fn trap_each_reason() {
    let mut stage = Stage::new();
    let [t, a, b, c, d] = stage.cast("TABCD");
    for (other, reason) in [(&a, Exit::Normal), (&b, Exit::Shutdown), (&c, Exit::Stopped("x".into())), (&d, boom())] {
        link(&[(&t, other)]);
        stage.quit(other, reason);
    }
    assert_eq!(stage.mail(&t), "[exit(A,normal),exit(B,shutdown),exit(C,(shutdown,x)),exit(D,boom)]");
    assert!(t.is_alive());
}

#[test]
fn trap_kill_signal() {
    let mut stage = Stage::new();
    let [t, u, a] = stage.cast("TUA");
    link(&[(&u, &t), (&a, &t)]);
    t.kill();
    assert_eq!(
        [stage.fates(&[&t, &a, &u]), stage.mail(&u)],
        ["T=dead(killed); A=dead(killed); U=alive", "[exit(T,killed)]"]
    );
}

/// Erlang's reason here is `kill`, which `Exit` does not tell from `killed`.
#[test]
fn trap_own_exit_with_reason_kill() {
    let mut stage = Stage::new();
    let [t, b, a] = stage.cast("TBA");
    link(&[(&t, &a), (&b, &a)]);
    stage.quit(&a, Exit::Killed);
    assert_eq!(
        [stage.fates(&[&a, &b, &t]), stage.mail(&t)],
        ["A=dead(killed); B=dead(killed); T=alive", "[exit(A,killed)]"]
    );
}

#[test]
fn trap_normal_signal() {
    let mut stage = Stage::new();
    let [x, a, t, b] = stage.cast("XATB");
    for (from, to) in [(&x, &a), (&x, &t), (&b, &b)].iter() {
        from.signal(to, Exit::Normal);
    }
    assert_eq!(
        [stage.fates(&[&a, &b]), stage.mail(&a), stage.mail(&t)],
        ["A=alive; B=dead(normal)", "[]", "[exit(X,normal)]"]
    );
}

#[test]
fn trap_explicit_signal() {
    let mut stage = Stage::new();
    let [x, a, t] = stage.cast("XAT");
    x.signal(&a, boom());
    link(&[(&t, &x)]);
    x.signal(&t, boom());
    x.signal(&t, Exit::Killed);
    stage.quit(&x, Exit::Error("bye".into()));
    assert_eq!(stage.fates(&[&a, &x, &t]), "A=dead(boom); X=dead(bye); T=alive");
    assert_eq!(stage.mail(&t), "[exit(X,boom),exit(X,killed),exit(X,bye)]");
}

#[test]
fn monitor_down_reasons() {
    let mut stage = Stage::new();
    let [w, a, b, c] = stage.cast("WABC");
    _ = [&a, &b, &c].map(|target| stage.monitor(&w, target));
    stage.quit(&a, Exit::Normal);
    stage.quit(&b, boom());
    c.kill();
    assert_eq!(
        [stage.fates(&[&w]), stage.mail(&w)],
        ["W=alive", "[down(m1,A,normal),down(m2,B,boom),down(m3,C,killed)]"]
    );
}

#[test]
fn monitor_dead_target() {
    let mut stage = Stage::new();
    let [w, a] = stage.cast("WA");
    stage.quit(&a, boom());
    stage.monitor(&w, &a);
    assert_eq!([stage.fates(&[&w]), stage.mail(&w)], ["W=alive", "[down(m1,A,noproc)]"]);
}

#[test]
fn monitor_twice() {
    let mut stage = Stage::new();
    let [w, a] = stage.cast("WA");
    _ = [&a, &a].map(|target| stage.monitor(&w, target));
    stage.quit(&a, boom());
    assert_eq!(stage.mail(&w), "[down(m1,A,boom),down(m2,A,boom)]");
}

#[test]
fn monitor_demonitor() {
    let mut stage = Stage::new();
    let [w, a, b, c] = stage.cast("WABC");
    let [m1, m2, m3] = [&a, &b, &c].map(|target| stage.monitor(&w, target));
    w.demonitor(&m1);
    for target in [&a, &b, &c].iter() {
        stage.quit(target, boom());
    }
    w.demonitor(&m2);
    let mailbox = w.mailbox.clone();
    stage.rig.finish(async move { mailbox.borrow_mut().demonitor(&m3).await });
    assert_eq!(stage.mail(&w), "[down(m2,B,boom)]");
}

#[test]
fn monitor_one_way_watcher_dies_first() {
    let mut stage = Stage::new();
    let [w, a, t] = stage.cast("WAT");
    _ = [&a, &t].map(|target| stage.monitor(&w, target));
    let before = a.info().monitored_by.len();
    stage.quit(&w, boom());
    assert_eq!([stage.fates(&[&a]), stage.mail(&a), stage.mail(&t)], ["A=alive", "[]", "[]"]);
    assert_eq!((before, a.info().monitored_by.len()), (1, 0));
}

#[test]
fn order_messages_before_death() {
    let mut stage = Stage::new();
    let [w, t] = stage.cast("WT");
    let listeners = [w.pid.clone(), t.pid.clone()];
    let a = Builder::new().link(&t, Failure).spawn_on(&stage.rig.spawner(), async move |_: Mailbox<()>| {
        for text in ["1", "2", "3"].iter() {
            listeners.iter().for_each(|listener| listener.send(text).unwrap());
        }
        boom()
    });
    stage.name(&a, "A");
    stage.monitor(&w, &a);
    assert_eq!([stage.mail(&w), stage.mail(&t)], ["[1,2,3,down(m1,A,boom)]", "[1,2,3,exit(A,boom)]"]);
}

#[test]
fn order_per_sender() {
    finish(async {
        let receiver = actor::spawn(async |mut mailbox: Mailbox<(usize, u32)>| {
            let mut last = [0; 3];
            while last != [5000; 3] {
                let (sender, number) = message(mailbox.recv().await);
                assert_eq!(std::mem::replace(&mut last[sender], number) + 1, number);
            }
        });
        let receiver = receiver.await;
        for (sender, receiver) in vec![receiver.clone(); 3].into_iter().enumerate() {
            let send_all = async move |_: Mailbox<()>| {
                for number in 1..=5000 {
                    receiver.send((sender, number)).unwrap();
                    checkpoint().await;
                }
            };
            actor::spawn(send_all).await;
        }
        assert_eq!(receiver.exited().await, Exit::Normal);
    });
}

#[test]
fn order_signals_among_messages() {
    let mut stage = Stage::new();
    let [t, a] = stage.cast("TA");
    t.send("1").unwrap();
    a.signal(&t, boom());
    t.send("2").unwrap();
    assert_eq!(stage.mail(&t), "[1,exit(A,boom),2]");
}

#[test]
fn order_name_free_on_notice() {
    let watch = async |mut mailbox: Mailbox<()>| {
        let (registry, me) = (Registry::new(), mailbox.pid());
        for round in 0..2000 {
            let options =
                if round < 1000 { Builder::new().monitored_by(&me) } else { Builder::new().link(&me, Failure) };
            let named = options.spawn(async |mut orders: Mailbox<Exit>| message(orders.recv().await)).await;
            registry.register("n", &named).unwrap();
            named.send(boom()).unwrap();
            assert!(matches!(mailbox.recv().await, Event::Down(_) | Event::Exit(_)));
            assert!(matches!(registry.lookup::<Exit>("n"), Err(RegistryError::Unknown { name, .. }) if name == "n"));
        }
    };
    assert_eq!(finish(async move { Builder::new().trap_exits().spawn(watch).await.exited().await }), Exit::Normal);
}

/// Takes the oldest message that is there and begins with one of `tags`.
fn take(stage: &mut Stage, from: &Puppet, tags: &'static str) -> Option<&'static str> {
    let mailbox = from.mailbox.clone();
    let wanted = move |event: &_| matches!(event, Event::<&str>::Message(text) if tags.contains(&text[..1]));
    stage.rig.finish(async move { mailbox.borrow_mut().try_recv_matching(wanted).await.map(message) })
}

#[test]
fn receive_skipped_keep_order() {
    let mut stage = Stage::new();
    let [r] = stage.cast("R");
    for text in ["a1", "b1", "a2", "c1", "b2"].iter() {
        r.send(text).unwrap();
    }
    assert_eq!([take(&mut stage, &r, "cb"), take(&mut stage, &r, "b")], [Some("b1"), Some("b2")]);
    assert_eq!(stage.mail(&r), "[a1,a2,c1]");
}

#[test]
fn receive_timeout_zero() {
    let mut stage = Stage::new();
    let [r] = stage.cast("R");
    assert_eq!(take(&mut stage, &r, "b"), None);
    for text in ["a1", "a2", "b1"].iter() {
        r.send(text).unwrap();
    }
    assert_eq!([take(&mut stage, &r, "c"), take(&mut stage, &r, "b")], [None, Some("b1")]);
    assert_eq!(stage.mail(&r), "[a1,a2]");
}

#[test]
fn registry_duplicate() {
    let (mut stage, registry) = (Stage::new(), Registry::new());
    let [a, b] = stage.cast("AB");
    let outcomes =
        [("n", &a), ("n", &b), ("n", &a), ("m", &a)].map(|(name, actor)| registry.register(name, actor).is_ok());
    assert_eq!((outcomes, registry.entries()), ([true, false, false, false], vec![("n".into(), a.pid.clone().into())]));
}

/// In Erlang a send to a dead process succeeds; here it gives the message back.
#[test]
fn registry_freed_at_death() {
    let (mut stage, registry) = (Stage::new(), Registry::new());
    let [a, b] = stage.cast("AB");
    registry.register("n", &a).unwrap();
    stage.quit(&a, boom());
    assert!(registry.lookup::<&str>("n").is_err());
    assert_eq!((a.send("x"), registry.register("n", &a)), (Err(SendError::Dead("x")), Err(RegistryError::Dead)));
    assert_eq!((registry.register("n", &b), registry.lookup("n")), (Ok(()), Ok(b.pid.clone())));
}

#[test]
fn call_callee_crashes() {
    Rig::new().finish(async {
        for reason in [boom(), Exit::Normal] {
            let server = runner().await;
            assert_eq!(server.ask(crash::<()>(reason.clone())).await, Err(AskError::Dead(reason.clone())));
            assert_eq!(server.info().exit, Some(reason));
        }
    });
}

/// A name that nobody holds fails at the look-up.
#[test]
fn call_dead() {
    finish(async {
        let server = runner().await;
        server.kill();
        assert_eq!(server.ask(note(1)).await, Err(AskError::Dead(Exit::NoActor)));
        assert!(Registry::new().lookup::<()>("nobody").is_err());
    });
}

#[test]
fn call_self() {
    finish(async {
        let server = runner().await;
        let reply = server.ask(request(async |_, cx| cx.pid().ask(note(1)).await)).await;
        assert_eq!((reply, server.is_alive()), (Ok(Err(AskError::Deadlock(vec![server.clone().into()]))), true));
    });
}

#[test]
fn call_late_reply() {
    finish(async {
        let (server, blocked) = (runner().await, Shelf::new());
        let shelf = blocked.clone();
        let slow = request(async move |_, _| {
            shelf.put(current());
            park().await;
        });
        assert!(timeout(ms(50), server.ask(slow)).await.is_err());
        blocked.take().unpark();
        assert_eq!((server.ask(note(2)).await, server.is_alive()), (Ok(2), true));
    });
}
