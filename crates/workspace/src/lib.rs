//! The project's files: paths, byte-safe edits, search and checkpoints.
