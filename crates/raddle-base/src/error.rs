//! Errors, and the places in the user's program that they point at.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

/// A line of the user's program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct Source {
    pub file: &'static str,
    pub line: u32,
}

impl Source {
    /// The line of the outermost call in a chain of `#[track_caller]` functions.
    #[inline]
    #[track_caller]
    pub fn caller() -> Source {
        let location = Location::caller();
        Source { file: location.file(), line: location.line() }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes or axes that do not fit the operation.
    Shape,
    /// An element type that the operation does not accept.
    Type,
    /// An index out of range.
    Index,
    /// Any other bad argument.
    Value,
    /// A traced value that was read, or used outside its trace.
    Trace,
    /// Memory that could not be had, or a stated limit that was passed.
    Limit,
    /// A file that could not be read or written.
    File,
    /// A call that was stopped from outside, as by Ctrl-C.
    Interrupted,
    /// A back end that is missing or failed.
    Backend,
    /// A fault in raddle itself.
    Internal,
}

/// A failure, with the operation that met it and the user's line. Cheap to clone.
#[derive(Clone, thiserror::Error)]
#[error("{}: {} (at {})", .0.operation, .0.message, .0.line)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    operation: String,
    message: String,
    line: Source,
    cause: Option<Cause>,
}

/// An error of the user's own code, which raddle called.
pub type Cause = Arc<dyn std::error::Error + Send + Sync>;

/// The result of anything in raddle that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error of `operation`, at the caller's line.
    #[track_caller]
    #[cold]
    pub fn new(kind: ErrorKind, operation: impl Into<String>, message: impl Into<String>) -> Error {
        let (operation, message) = (operation.into(), message.into());
        Error(Arc::new(Details { kind, operation, message, line: Source::caller(), cause: None }))
    }

    /// The same error at another line.
    #[must_use]
    pub fn at(mut self, line: Source) -> Error {
        Arc::make_mut(&mut self.0).line = line;
        self
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong, without the operation and the line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The line of the user's program that caused it.
    pub fn line(&self) -> Source {
        self.0.line
    }

    /// The error that a callback returned, if that is what went wrong.
    pub fn reason(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        self.0.cause.as_deref()
    }
}

// `unwrap` and a `main` that returns `Err` print this form, so it reads as the message does.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// What to tell the user when a check fails at run time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct CheckMessage {
    pub kind: ErrorKind,
    pub operation: &'static str,
    /// `{0}` and `{1}` stand for the two values that the check recorded, and `{{` for `{`.
    pub template: String,
    /// Whether the first value is a `u64`.
    pub unsigned: bool,
    pub line: Source,
}

impl CheckMessage {
    /// The error for a failure that recorded `values`.
    pub fn error(&self, [first, second]: [i64; 2]) -> Error {
        let first = if self.unsigned { (first as u64).to_string() } else { first.to_string() };
        self.error_with([&first, &second.to_string()])
    }

    /// The error with these texts for its values.
    pub fn error_with(&self, [first, second]: [&str; 2]) -> Error {
        let fill = |part: &str| part.replace("{0}", first).replace("{1}", second);
        let message = self.template.split("{{").map(fill).collect::<Vec<_>>().join("{");
        Error::new(self.kind, self.operation, message).at(self.line)
    }

    /// The error for a routine that failed.
    pub fn refusal(&self, cause: Option<Cause>) -> Error {
        let mut error = self.error([0; 2]);
        let details = Arc::make_mut(&mut error.0);
        details.message.extend(cause.iter().map(|cause| format!(": {cause}")));
        details.cause = cause;
        error
    }
}
