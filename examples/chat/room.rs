use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use fiberize::actor::{Actor, Address, Context, Down, Exit, Pid, SendError};

pub type Rooms = BTreeMap<&'static str, Address<Request>>;
pub type Line = Rc<str>;

pub enum Request {
    Join(Pid<Line>),
    Say(Line),
    Crash,
}

#[derive(Default)]
pub struct Room {
    members: HashSet<Pid<Line>>,
}

impl Actor for Room {
    type Message = Request;

    async fn handle(&mut self, request: Request, cx: &mut Context<Self>) -> Result<(), Exit> {
        match request {
            Request::Join(member) => {
                cx.pid().monitor(&member);
                _ = member.send("welcome".into());
                self.members.insert(member);
            }
            Request::Say(line) => {
                for member in &self.members {
                    // To wait for one slow reader would stall the whole room.
                    if let Err(SendError::Full(_)) = member.send(line.clone()) {
                        member.kill();
                    }
                    fiberize::yield_now().await;
                }
            }
            Request::Crash => return Err(Exit::Error("it was asked to crash".into())),
        }
        Ok(())
    }

    async fn down(&mut self, down: Down, _: &mut Context<Self>) -> Result<(), Exit> {
        self.members.retain(|member| *member != down.actor);
        Ok(())
    }
}
