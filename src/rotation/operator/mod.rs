//! A ready operator, for a cluster whose config is a file and whose servers answer to shell commands.

mod disk;
mod metrics;
mod shell;

mod servers;

mod file;
mod status;

pub use self::file::FileOperator;
pub use self::servers::Servers;
pub use self::status::SavedRun;
