use super::{Output, Task, TaskId};

/// The predecessors that [`Graph::after`](super::Graph::after) takes: a [`Task`], or a `Vec` or tuple of inputs.
/// It is sealed.
pub trait Inputs: Sealed + Send + 'static {
    /// The same shape, with an [`Output`] for each task.
    type Outputs;

    #[doc(hidden)]
    fn add_ids(&self, ids: &mut Vec<TaskId>);

    /// An error is a task that has no output.
    #[doc(hidden)]
    fn outputs(self) -> Result<Self::Outputs, TaskId>;
}

pub trait Sealed {}

impl<T> Sealed for Task<T> {}

impl<T: Send + Sync + 'static> Inputs for Task<T> {
    type Outputs = Output<T>;

    fn add_ids(&self, ids: &mut Vec<TaskId>) {
        ids.push(self.id());
    }

    fn outputs(self) -> Result<Output<T>, TaskId> {
        if self.output().is_some() { Ok(Output(self)) } else { Err(self.id()) }
    }
}

impl<I> Sealed for Vec<I> {}

impl<I: Inputs> Inputs for Vec<I> {
    type Outputs = Vec<I::Outputs>;

    fn add_ids(&self, ids: &mut Vec<TaskId>) {
        self.iter().for_each(|input| input.add_ids(ids));
    }

    fn outputs(self) -> Result<Self::Outputs, TaskId> {
        self.into_iter().map(I::outputs).collect()
    }
}

macro_rules! tuple {
    ($($input:ident $index:tt),*) => {
        impl<$($input),*> Sealed for ($($input,)*) {}

        impl<$($input: Inputs),*> Inputs for ($($input,)*) {
            type Outputs = ($($input::Outputs,)*);

            fn add_ids(&self, ids: &mut Vec<TaskId>) {
                $(self.$index.add_ids(ids);)*
            }

            fn outputs(self) -> Result<Self::Outputs, TaskId> {
                Ok(($(self.$index.outputs()?,)*))
            }
        }
    };
}

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
