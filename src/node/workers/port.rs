//! One end of the channel between the page and a worker.

use js_sys::{Array, Reflect, Uint8Array};
use wasm_bindgen::prelude::*;

type Listener = Closure<dyn Fn(JsValue)>;

#[wasm_bindgen]
extern "C" {
    type Endpoint;
    #[wasm_bindgen(method, js_name = postMessage)]
    fn post_message(this: &Endpoint, message: &Array, transferred: &Array);
    #[wasm_bindgen(method, js_name = addEventListener)]
    fn add_event_listener(this: &Endpoint, event: &str, listener: &Listener);
    #[wasm_bindgen(method, js_name = removeEventListener)]
    fn remove_event_listener(this: &Endpoint, event: &str, listener: &Listener);
    #[wasm_bindgen(method)]
    fn on(this: &Endpoint, event: &str, listener: &Listener);
    #[wasm_bindgen(method)]
    fn off(this: &Endpoint, event: &str, listener: &Listener);
    #[wasm_bindgen(method)]
    fn terminate(this: &Endpoint);

    type Event;
    #[wasm_bindgen(method, js_name = preventDefault)]
    fn prevent_default(this: &Event);
}

thread_local! {
    /// A listener that outlives every port, and so is never removed from a worker.
    static HANDLE_ERROR: Listener = Closure::new(|error: JsValue| {
        if field(&error, "preventDefault").is_function() {
            error.unchecked_ref::<Event>().prevent_default();
        }
    });
}

pub(super) enum Post {
    /// A packet for the node of this name.
    Packet(String, Uint8Array),
    /// The worker's node has started, with this name.
    Ready(String),
    /// The node of this name is gone.
    Gone(String),
    /// The worker has panicked, thrown or exited.
    Failed(String),
}

pub(super) struct Port {
    endpoint: Endpoint,
    /// Node's ports and workers emit values, where a browser's dispatch events.
    is_an_emitter: bool,
    listeners: Vec<(&'static str, Listener)>,
}

fn field(object: &JsValue, name: &str) -> JsValue {
    Reflect::get(object, &name.into()).unwrap_or_default()
}

impl Post {
    /// Decodes a posted message, or gives `None` for one of the user's own.
    fn read(message: JsValue) -> Option<Self> {
        let parts = message.dyn_into::<Array>().ok()?;
        let text = parts.get(1).as_string()?;
        match parts.get(0).as_string()?.strip_prefix("fiberize ")? {
            "packet" => Some(Self::Packet(text, parts.get(2).dyn_into().ok()?)),
            "ready" => Some(Self::Ready(text)),
            "gone" => Some(Self::Gone(text)),
            "failed" => Some(Self::Failed(text)),
            _ => None,
        }
    }
}

impl Port {
    pub(super) fn new(endpoint: JsValue, hear: impl Fn(Post) + Clone + 'static) -> Self {
        let is_an_emitter = field(&endpoint, "on").is_function();
        let mut this = Self { endpoint: endpoint.unchecked_into(), is_an_emitter, listeners: Vec::new() };
        for event in ["error", "exit"] {
            let hear = hear.clone();
            let reason =
                move |news| field(&news, "message").as_string().unwrap_or_else(|| format!("a worker's {event}"));
            this.listen(event, move |news| hear(Post::Failed(reason(news))));
        }
        this.listen("message", move |news| {
            let data = if is_an_emitter { news } else { field(&news, "data") };
            if let Some(post) = Post::read(data) {
                hear(post);
            }
        });
        this
    }

    fn listen(&mut self, event: &'static str, listener: impl Fn(JsValue) + 'static) {
        let listener = Closure::new(listener);
        self.add(event, &listener);
        self.listeners.push((event, listener));
    }

    fn add(&self, event: &str, listener: &Listener) {
        let add = if self.is_an_emitter { Endpoint::on } else { Endpoint::add_event_listener };
        add(&self.endpoint, event, listener);
    }

    /// Keeps the errors of the worker to which this port leads from ending the process, even once it has been terminated. Node
    /// asks for a listener, and Deno that the default be prevented.
    pub(super) fn contain_errors(&self) {
        HANDLE_ERROR.with(|listener| self.add("error", listener));
    }

    /// A packet's buffer is moved, not copied.
    pub(super) fn post(&self, post: &Post) {
        let (kind, text, packet) = match post {
            Post::Packet(to, packet) => ("fiberize packet", to, Some(packet)),
            Post::Ready(name) => ("fiberize ready", name, None),
            Post::Gone(name) => ("fiberize gone", name, None),
            Post::Failed(reason) => ("fiberize failed", reason, None),
        };
        let message = Array::of3(&kind.into(), &text.into(), &packet.cloned().into());
        self.endpoint.post_message(&message, &packet.iter().map(|packet| packet.buffer()).collect());
    }

    /// Terminates the worker to which this port leads.
    pub(super) fn terminate(&self) {
        self.endpoint.terminate();
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        let remove = if self.is_an_emitter { Endpoint::off } else { Endpoint::remove_event_listener };
        for (event, listener) in &self.listeners {
            remove(&self.endpoint, event, listener);
        }
    }
}
