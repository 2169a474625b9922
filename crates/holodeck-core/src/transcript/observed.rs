/// A piece of evidence, and how much of it was seen.
///
/// A check that something did not happen can pass only on [`Complete`](Self::Complete).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Observed<T> {
    /// This is all of it.
    Complete(T),
    /// This much happened, and there may have been more.
    Partial(T),
    /// Nothing is known of it.
    #[default]
    Missing,
}

impl<T> Observed<T> {
    /// `value`, which is all of it if `is_complete`.
    pub fn new(value: T, is_complete: bool) -> Self {
        if is_complete {
            Self::Complete(value)
        } else {
            Self::Partial(value)
        }
    }

    /// As much as was seen.
    pub fn seen(&self) -> Option<&T> {
        match self {
            Self::Complete(value) | Self::Partial(value) => Some(value),
            Self::Missing => None,
        }
    }

    /// The value, if all of it was seen.
    pub fn complete(&self) -> Option<&T> {
        self.seen().filter(|_| self.is_complete())
    }

    /// Whether all of it was seen.
    pub fn is_complete(&self) -> bool {
        matches!(self, Self::Complete(_))
    }

    /// Another view of the same evidence.
    pub fn map<'a, U>(&'a self, view: impl FnOnce(&'a T) -> U) -> Observed<U> {
        self.seen().map_or(Observed::Missing, |value| {
            Observed::new(view(value), self.is_complete())
        })
    }

    /// Stops claiming that this is all of it.
    pub fn make_partial(&mut self) {
        *self = match std::mem::take(self) {
            Self::Complete(value) => Self::Partial(value),
            other => other,
        };
    }

    /// Joins the evidence of several turns. It is complete only if each part is.
    pub fn join(parts: impl IntoIterator<Item = Self>, join: impl Fn(T, T) -> T) -> Self {
        let joined = parts
            .into_iter()
            .reduce(|first, second| match (first, second) {
                (Self::Complete(a), Self::Complete(b)) => Self::Complete(join(a, b)),
                (Self::Complete(a) | Self::Partial(a), Self::Complete(b) | Self::Partial(b)) => {
                    Self::Partial(join(a, b))
                }
                (mut seen, Self::Missing) | (Self::Missing, mut seen) => {
                    seen.make_partial();
                    seen
                }
            });
        joined.unwrap_or(Self::Missing)
    }
}

impl<T> From<Option<T>> for Observed<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Self::Complete)
    }
}
