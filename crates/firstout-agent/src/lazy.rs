//! A value that is loaded at most once, by whoever needs it first.

use std::sync::{Arc, LazyLock};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};

type Load<T> = Shared<BoxFuture<'static, Result<Arc<T>, String>>>;

/// Every caller joins the same load and sees the same outcome, a failure too. One that gives up cancels nothing.
pub(crate) struct Lazy<T>(LazyLock<Load<T>, Box<dyn FnOnce() -> Load<T> + Send>>);

impl<T: Send + Sync + 'static> Lazy<T> {
    /// `load` may block: it gets a thread of its own.
    pub(crate) fn new(load: impl FnOnce() -> Result<T, String> + Send + 'static) -> Self {
        Self(LazyLock::new(Box::new(|| {
            let loading = tokio::task::spawn_blocking(load);
            loading.map(|joined| joined.map_err(|error| error.to_string())?.map(Arc::new)).boxed().shared()
        })))
    }

    /// Begins the load, if nothing has, without waiting for it.
    pub(crate) fn start(&self) {
        LazyLock::force(&self.0);
    }

    pub(crate) async fn get(&self) -> Result<Arc<T>, String> {
        self.0.clone().await
    }
}
