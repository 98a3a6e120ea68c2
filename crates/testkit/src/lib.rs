//! A scripted model server, scratch projects and a terminal driver, for tests only.
