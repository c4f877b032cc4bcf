//! One connection: the actor writes to it, and a child fiber reads.

use std::net::TcpStream;
use std::rc::Rc;
use std::time::Duration;

use async_io::Async;
use fiberize::actor::{Address, Builder, Event, Exit, Mailbox, Pid};
use fiberize::{checkpoint, spawn, time::sleep};
use futures_lite::io::BufReader;
use futures_lite::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};

use crate::room::{Line, Request, Rooms};

const LONGEST_LINE: usize = 1024;

/// A client that falls so many lines behind is cut off.
pub fn options(options: Builder) -> Builder {
    options.capacity(256).trap_exits()
}

pub async fn attend(stream: Rc<Async<TcpStream>>, rooms: Rc<Rooms>, mut mailbox: Mailbox<Line>) -> Result<(), Exit> {
    let (me, incoming) = (mailbox.pid(), stream.clone());
    let reader = async move {
        let reason = read_lines(&incoming, &rooms, &me).await.err().unwrap_or(Exit::Normal);
        me.signal(&me, reason);
    };
    spawn(reader).await.detach();
    loop {
        match mailbox.recv().await {
            Event::Message(line) => (&*stream).write_all(format!("{line}\n").as_bytes()).await?,
            Event::Exit(signal) => {
                (&*stream).write_all(format!("goodbye ({})\n", signal.reason).as_bytes()).await?;
                return Err(signal.reason);
            }
            _ => {}
        }
    }
}

async fn read_lines(stream: &Async<TcpStream>, rooms: &Rooms, me: &Pid<Line>) -> Result<(), Exit> {
    let mut lines = BufReader::new(stream);
    let Some(name) = next_line(&mut lines).await? else { return Ok(()) };
    let room =
        rooms.get(name.as_str()).ok_or_else(|| Exit::Stopped(format!("no such room; there are {:?}", rooms.keys())))?;
    spawn(stay_in(room.clone(), me.clone())).await.detach();
    // It joins before anything is said.
    fiberize::yield_now().await;
    while let Some(text) = next_line(&mut lines).await? {
        let request = if text == "/crash" { Request::Crash } else { Request::Say(format!("{me} {text}").into()) };
        // While the room is full nothing more is read, and so TCP slows the sender down.
        if room.pid().ok_or(Exit::NoActor)?.send_wait(request).await.is_err() {
            _ = me.send("the room is restarting; say that again".into());
        }
    }
    Ok(())
}

/// Joins the room, and each replacement of it.
async fn stay_in(room: Address<Request>, me: Pid<Line>) {
    while let Some(room) = room.pid() {
        _ = room.send_wait(Request::Join(me.clone())).await;
        room.exited().await;
        sleep(Duration::from_millis(10)).await;
    }
}

async fn next_line(lines: &mut (impl AsyncBufRead + Unpin)) -> Result<Option<String>, Exit> {
    checkpoint().await;
    let mut line = Vec::new();
    if lines.take(LONGEST_LINE as u64 + 1).read_until(b'\n', &mut line).await? > LONGEST_LINE {
        return Err(Exit::Stopped(format!("a line is longer than {LONGEST_LINE} bytes")));
    }
    Ok((!line.is_empty()).then(|| String::from_utf8_lossy(line.trim_ascii_end()).into_owned()))
}
