//! Middleware in front of a server.

mod layer;
mod transformer;

use std::fmt;
use std::sync::Arc;

pub use layer::Middleware;
pub use transformer::{MetadataTransformer, RequestTransformer, metadata, request};

use crate::{Next, Server};

/// An empty chain. Add to it with [`Chain::then`].
pub fn mcp_chain() -> Chain {
    Chain::default()
}

/// Middleware that does not yet end in a server, and so cannot be served:
///
/// ```compile_fail,E0277
/// use holodeck_mcp::{deny, mcp_chain, serve};
///
/// let _ = serve(mcp_chain().then(deny(["delete_*"])), "shop");
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Chain(Vec<Arc<dyn Middleware>>);

impl Chain {
    /// Adds a step inside the earlier ones, so the first added sees a request first and its
    /// response last.
    ///
    /// A [`metadata`] or [`request`] transformer, a pair of them, a [`Middleware`] or another
    /// `Chain` gives a longer chain. A [`Server`] ends it, and gives a server.
    pub fn then<Kind, S: Step<Kind>>(self, step: S) -> S::Output {
        step.add_to(self)
    }
}

impl fmt::Debug for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Chain({} steps)", self.0.len())
    }
}

/// What [`Chain::then`] accepts. `Kind` only tells the implementations apart, and is inferred.
/// Other crates cannot implement it: write a [`Middleware`] or a [`Server`].
#[diagnostic::on_unimplemented(message = "`{Self}` is not a transformer, a middleware, a chain or a server")]
pub trait Step<Kind>: sealed::Sealed<Kind> {
    /// A [`Chain`], or a server once the chain has ended.
    type Output;

    #[doc(hidden)]
    fn add_to(self, chain: Chain) -> Self::Output;
}

impl<M: Middleware> Step<Arc<dyn Middleware>> for M {
    type Output = Chain;

    fn add_to(self, mut chain: Chain) -> Chain {
        chain.0.push(Arc::new(self));
        chain
    }
}

impl Step<Chain> for Chain {
    type Output = Chain;

    fn add_to(self, mut chain: Chain) -> Chain {
        chain.0.extend(self.0);
        chain
    }
}

impl<S: Server> Step<Next> for S {
    type Output = Next;

    fn add_to(self, chain: Chain) -> Next {
        chain.0.into_iter().rfold(Next::new(self), |next, middleware| Next::new(layer::Layer { middleware, next }))
    }
}

mod sealed {
    use super::{Arc, Chain, Middleware, Next, Server};

    pub trait Sealed<Kind> {}

    impl<M: Middleware> Sealed<Arc<dyn Middleware>> for M {}
    impl Sealed<Chain> for Chain {}
    impl<S: Server> Sealed<Next> for S {}
}
