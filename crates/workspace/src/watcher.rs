//! Learning from the kernel which paths changed. Events wait in its queue until they are asked for, so
//! there is no thread and nothing wakes up. Other systems have no watcher, and look at every file instead.

#[cfg(target_os = "linux")]
pub(crate) use inotify::{Watcher, is_local};
#[cfg(not(target_os = "linux"))]
pub(crate) use unsupported::{Watcher, is_local};

#[cfg(target_os = "linux")]
mod inotify {
    use std::collections::{BTreeSet, HashMap};
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};
    use std::process::{Child, Command, Stdio};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    /// ext, XFS, Btrfs, tmpfs, overlayfs, ZFS, F2FS and bcachefs.
    const LOCAL_FILE_SYSTEMS: [u32; 8] =
        [0xEF53, 0x5846_5342, 0x9123_683E, 0x0102_1994, 0x794C_7630, 0x2FC1_2FC1, 0xF2F5_2010, 0xCA45_1A4E];

    /// On a network or shared folder, changes from the other side raise no event and may leave no stamp.
    pub(crate) fn is_local(folder: &Path) -> bool {
        rustix::fs::statfs(folder).is_ok_and(|system| LOCAL_FILE_SYSTEMS.contains(&(system.f_type as u32)))
    }

    pub(crate) struct Watcher {
        inotify: OwnedFd,
        /// Whoever closes an inotify last waits some 15 ms for the kernel. That is left to an idle `cat`,
        /// which holds it too and ends when its input closes, so that lathe can exit at once.
        _last_holder: Option<Child>,
        root: PathBuf,
        folders: HashMap<i32, PathBuf>,
    }

    impl Watcher {
        pub fn new(root: &Path) -> Option<Self> {
            if !is_local(root) {
                return None;
            }
            let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            let mut cat = Command::new("cat");
            cat.env_clear()
                .current_dir("/")
                .stdin(Stdio::piped())
                .stdout(inotify.try_clone().ok()?)
                .stderr(Stdio::null());
            Some(Self {
                inotify,
                _last_holder: cat.spawn().ok(),
                root: root.to_owned(),
                folders: HashMap::new(),
            })
        }

        /// False if the watcher can no longer be relied on, as when the system has run out of watches.
        pub fn add(&mut self, folder: &Path) -> bool {
            let entries = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MOVE_SELF;
            let contents = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB;
            let how = WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW | WatchFlags::EXCL_UNLINK;
            match inotify::add_watch(&self.inotify, folder, entries | contents | how) {
                Ok(watch) => {
                    self.folders.insert(watch, folder.to_owned());
                    true
                }
                // The folder above will tell when that changes.
                Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => folder != self.root,
                Err(_) => false,
            }
        }

        /// The paths that had events since the last call, or `None` if events were lost.
        pub fn drain(&mut self) -> Option<BTreeSet<PathBuf>> {
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
            let (mut paths, mut is_complete) = (BTreeSet::new(), true);
            // The bound ends the loop even while a job makes events faster than they are read.
            for _ in 0..1_000_000 {
                let event = match events.next() {
                    Err(Errno::AGAIN) => return is_complete.then_some(paths),
                    event => event.ok()?,
                };
                is_complete &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
                match (self.folders.get(&event.wd()), event.file_name()) {
                    (Some(folder), Some(name)) => {
                        _ = paths.insert(folder.join(OsStr::from_bytes(name.to_bytes())))
                    }
                    (Some(folder), None) => is_complete &= *folder != self.root,
                    (None, _) => {}
                }
                if event.events().contains(ReadFlags::IGNORED) {
                    self.folders.remove(&event.wd());
                }
            }
            None
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod unsupported {
    use std::collections::BTreeSet;
    use std::path::{Path, PathBuf};

    pub(crate) fn is_local(folder: &Path) -> bool {
        rustix::fs::statfs(folder)
            .is_ok_and(|system| system.f_fstypename.map(|c| c as u8).starts_with(b"apfs\0"))
    }

    pub(crate) enum Watcher {}

    impl Watcher {
        pub fn new(_: &Path) -> Option<Self> {
            None
        }

        pub fn add(&mut self, _: &Path) -> bool {
            match *self {}
        }

        pub fn drain(&mut self) -> Option<BTreeSet<PathBuf>> {
            match *self {}
        }
    }
}
