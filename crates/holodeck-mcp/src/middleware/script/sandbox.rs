//! Runs a script's functions with no files, no network, and bounded steps and memory.

use std::fmt::Display;
use std::ops::ControlFlow;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use holodeck_core::agent::ScriptMiddleware;
use holodeck_core::{CancellationToken, Notices};
use rhai::packages::{Package, StandardPackage};
use rhai::serde::{from_dynamic, to_dynamic};
use rhai::{AST, CallFnOptions, Dynamic, Engine, EvalAltResult, Position, Scope};
use serde_json::Value;

use super::HOOKS;
use crate::RpcError;
use crate::middleware::Setup;
use crate::wire::protocol::text_result;

const MAX_VARIABLES: usize = 32;
const MAX_CALL_DEPTH: usize = 8;
/// A single step can be slow on a large value, so time is bounded as well.
const MAX_TIME: Duration = Duration::from_secs(10);
const MAX_NESTING: usize = 128;
/// What any value takes besides its content.
const VALUE_BYTES: usize = 16;
/// What the hooks are given.
const VARIABLES: [&str; 4] = ["request", "result", "tools", "caller"];

const SIGNATURES: &str = "`fn on_request()`, `fn on_response()`, `fn on_tools()`";

static LIBRARY: LazyLock<StandardPackage> = LazyLock::new(StandardPackage::new);

pub(super) struct Sandbox {
    ast: AST,
    /// The file's name, for errors.
    label: String,
    config: ScriptMiddleware,
    notices: Notices,
}

/// `Continue` with what became of the variable that a function may change, or `Break` with what it passed to `respond`.
pub(super) type Outcome = ControlFlow<Value, Value>;

/// Why a script cannot be used, as the rest of a sentence that begins with its key.
#[derive(Debug, thiserror::Error)]
pub(super) enum InvalidScript {
    #[error("names {0}")]
    Unreadable(#[from] holodeck_core::LoadError),
    #[error("is not valid Rhai: {0}")]
    Syntax(#[from] rhai::ParseError),
    #[error("has code outside its functions, which would never run; move it into them")]
    TopLevelCode,
    #[error("has a function `{0}` that would never be called; the hooks are {SIGNATURES}")]
    MisspeltHook(String),
    #[error("defines no hook; add one of {SIGNATURES}")]
    NoHook,
}

/// Carries the argument of `respond` out of the script.
#[derive(Clone)]
struct Response(Value);

impl Sandbox {
    pub(super) fn load(config: &ScriptMiddleware, setup: &Setup) -> Result<Self, InvalidScript> {
        let (source, label) = match &config.file {
            Some(file) => {
                let text = holodeck_core::read_text(&setup.base_dir.join(file))?;
                (text, format!("the script {}", file.display()))
            }
            None => (
                config.source.clone().unwrap_or_default(),
                "the script".to_owned(),
            ),
        };
        let known = Scope::from_iter(VARIABLES.map(|name| (name, Dynamic::UNIT)));
        let mut trial = engine();
        let ast = trial.compile_with_scope(&known, source)?;
        // Any statement at the top level takes a step, which stops this trial at once.
        trial.on_progress(|_| Some(Dynamic::UNIT));
        if trial.run_ast(&ast).is_err() {
            return Err(InvalidScript::TopLevelCode);
        }
        // A hook with a slip in its name or parameters would never run, and so enforce nothing.
        let mut hooks: Vec<_> = ast.iter_functions().collect();
        hooks.retain(|function| function.name.starts_with("on_"));
        for hook in &hooks {
            if !HOOKS.contains(&hook.name) || !hook.params.is_empty() {
                return Err(InvalidScript::MisspeltHook(hook.name.to_owned()));
            }
        }
        if hooks.is_empty() {
            return Err(InvalidScript::NoHook);
        }
        Ok(Self {
            ast,
            label,
            config: config.clone(),
            notices: setup.notices.clone(),
        })
    }

    pub(super) fn defines(&self, hook: &str) -> bool {
        self.ast
            .iter_functions()
            .any(|function| function.name == hook)
    }

    pub(super) fn failure(&self, hook: &str, cause: impl Display) -> RpcError {
        RpcError::fault(format!("{} failed in `{hook}`: {cause}", self.label))
    }

    /// Runs `hook` with `variables` in scope. The first is the one that it may change.
    pub(super) fn call(
        &self,
        hook: &str,
        variables: &[(&str, Value)],
        cancel: CancellationToken,
    ) -> Result<Outcome, RpcError> {
        let run = || {
            let mut scope = Scope::new();
            for (name, value) in variables {
                scope.push_dynamic(*name, to_dynamic(value)?);
            }
            let weights = scope.iter_raw().filter_map(|(_, _, value)| weigh(value, 0));
            let engine = self.bounded_engine(weights.sum(), cancel);
            let options = CallFnOptions::new().eval_ast(false);
            let _: Dynamic =
                engine.call_fn_with_options(options, &mut scope, &self.ast, hook, ())?;
            let changed = variables.first().and_then(|(name, _)| scope.get(name));
            changed.map_or(Ok(Value::Null), from_dynamic)
        };
        let error = match run() {
            Ok(changed) => return Ok(Outcome::Continue(changed)),
            Err(error) => error,
        };
        let (steps, bytes) = (self.config.max_steps, self.config.max_bytes);
        let cause = match error.unwrap_inner() {
            EvalAltResult::ErrorTerminated(value, _) => match value.clone().try_cast() {
                Some(Response(result)) => return Ok(Outcome::Break(result)),
                None => value.to_string(),
            },
            EvalAltResult::ErrorRuntime(reason, _) => {
                return Err(RpcError::new(RpcError::REFUSED, reason.to_string()));
            }
            EvalAltResult::ErrorTooManyOperations(_) => {
                format!("it took more than its `max_steps` of {steps}")
            }
            EvalAltResult::ErrorDataTooLarge(..) => {
                format!("a value grew by more than its `max_bytes` of {bytes}")
            }
            other => other.to_string(),
        };
        Err(self.failure(hook, cause))
    }

    fn bounded_engine(&self, given: usize, cancel: CancellationToken) -> Engine {
        let limit = given + self.config.max_bytes as usize;
        let mut engine = engine();
        engine.set_max_operations(self.config.max_steps.into());
        engine.set_max_string_size(limit);
        engine.set_max_array_size(limit / VALUE_BYTES);
        engine.set_max_map_size(limit / VALUE_BYTES);
        // Rhai's own limits miss keys, nesting, and growth by `map[key] = value`. Each of
        // those has to go through a variable.
        #[allow(
            deprecated,
            reason = "Rhai marks this as subject to change, not as obsolete"
        )]
        engine.on_var(move |name, _, context| match context.scope().get(name) {
            Some(value) if weigh(value, 0).is_none_or(|bytes| bytes > limit) => {
                Err(EvalAltResult::ErrorDataTooLarge(name.to_owned(), Position::NONE).into())
            }
            _ => Ok(None),
        });
        let started = Instant::now();
        engine.on_progress(move |_| {
            let must_end = started.elapsed() > MAX_TIME || cancel.is_cancelled();
            let seconds = MAX_TIME.as_secs();
            must_end.then(|| format!("it was cancelled, or ran for more than {seconds} s").into())
        });
        let (notices, label) = (self.notices.clone(), self.label.clone());
        let say = move |text: &str| notices.warn(format!("{label} says {text:?}"));
        engine.on_print(say.clone());
        engine.on_debug(move |text, _, _| say(text));
        engine
    }
}

fn engine() -> Engine {
    let mut engine = Engine::new_raw();
    LIBRARY.register_into_engine(&mut engine);
    engine.set_strict_variables(true);
    engine.set_max_variables(MAX_VARIABLES);
    engine.set_max_call_levels(MAX_CALL_DEPTH);
    engine.set_max_expr_depths(64, 64);
    // These would hold values or time where the limits cannot see them.
    for symbol in ["eval", "curry", "this"] {
        engine.disable_symbol(symbol);
    }
    let no_sleep = || stop("a script may not sleep".into());
    engine.register_fn("sleep", move |_: i64| no_sleep());
    engine.register_fn("sleep", move |_: f64| no_sleep());
    engine.register_fn("respond", |result: Dynamic| match from_dynamic(&result)? {
        Value::String(text) => stop(Dynamic::from(Response(text_result(&text)))),
        result @ Value::Object(_) => stop(Dynamic::from(Response(result))),
        _ => stop("`respond` takes text or a map".into()),
    });
    engine
}

/// Ends the script in a way that it cannot catch.
fn stop(reason: Dynamic) -> Result<(), Box<EvalAltResult>> {
    Err(EvalAltResult::ErrorTerminated(reason, Position::NONE).into())
}

/// Roughly the memory that a value takes, or `None` if it is nested too deeply.
fn weigh(value: &Dynamic, depth: usize) -> Option<usize> {
    let content = if depth > MAX_NESTING {
        return None;
    } else if let Ok(items) = value.as_array_ref() {
        let weights = items.iter().map(|item| weigh(item, depth + 1));
        weights.sum::<Option<usize>>()?
    } else if let Ok(entries) = value.as_map_ref() {
        let entries = entries.iter();
        let weights = entries.map(|(key, value)| Some(key.len() + weigh(value, depth + 1)?));
        weights.sum::<Option<usize>>()?
    } else if let Ok(bytes) = value.as_blob_ref() {
        bytes.len()
    } else {
        value.as_immutable_string_ref().map_or(0, |text| text.len())
    };
    Some(VALUE_BYTES + content)
}
