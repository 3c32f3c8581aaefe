//! C and C++ as text: the lexer, the include search, the preprocessor and the declaration parser. It
//! starts no process and reads no file itself, and knows nothing of builds.

mod comments;
mod cursor;
pub mod declarations;
pub mod dialect;
pub mod lexed;
pub mod lexer;
pub mod preprocess;
pub mod scan;
pub mod search;
pub mod words;
