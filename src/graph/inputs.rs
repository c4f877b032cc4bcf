use super::{Output, Task, TaskId};

/// The predecessors that [`Graph::after`](super::Graph::after) takes: a [`Task`], or a `Vec` or tuple of inputs.
/// It is sealed.
pub trait Inputs: Sealed + Send + 'static {
    /// The same shape, with an [`Output`] for each task.
    type Outputs;

    #[doc(hidden)]
    fn add_ids(&self, ids: &mut Ids);

    /// An error is a task that has no output.
    #[doc(hidden)]
    fn outputs(self, key: Key) -> Result<Self::Outputs, TaskId>;
}

pub trait Sealed {}

/// Other crates can make neither this nor a `Key`, and so cannot call the hidden methods.
#[derive(Debug)]
pub struct Ids(pub(super) Vec<TaskId>);

#[derive(Debug, Clone, Copy)]
pub struct Key(pub(super) ());

impl<T> Sealed for Task<T> {}

impl<T: Send + Sync + 'static> Inputs for Task<T> {
    type Outputs = Output<T>;

    fn add_ids(&self, ids: &mut Ids) {
        ids.0.push(self.id());
    }

    fn outputs(self, _: Key) -> Result<Output<T>, TaskId> {
        if self.output().is_some() { Ok(Output(self)) } else { Err(self.id()) }
    }
}

impl<I> Sealed for Vec<I> {}

impl<I: Inputs> Inputs for Vec<I> {
    type Outputs = Vec<I::Outputs>;

    fn add_ids(&self, ids: &mut Ids) {
        for input in self {
            input.add_ids(ids);
        }
    }

    fn outputs(self, key: Key) -> Result<Self::Outputs, TaskId> {
        self.into_iter().map(|input| input.outputs(key)).collect()
    }
}

macro_rules! tuple {
    ($($input:ident $index:tt),*) => {
        impl<$($input),*> Sealed for ($($input,)*) {}

        impl<$($input: Inputs),*> Inputs for ($($input,)*) {
            type Outputs = ($($input::Outputs,)*);

            fn add_ids(&self, ids: &mut Ids) {
                $(self.$index.add_ids(ids);)*
            }

            fn outputs(self, key: Key) -> Result<Self::Outputs, TaskId> {
                Ok(($(self.$index.outputs(key)?,)*))
            }
        }
    };
}

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
