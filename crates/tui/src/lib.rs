//! The terminal front end: turns events into lines and keys into commands.
