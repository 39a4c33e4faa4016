//! Preloaded into a node under test (`LD_PRELOAD`), this stands between it and the C library. The
//! node itself is the unchanged release code, and no root is needed.
//!
//! `FAULTS_DIR` names a directory that the test shares with it. The file `settings` there is
//! mapped into memory, and says how to misbehave right now. Each other file is the undo journal of
//! one inode under `FAULTS_DATA`: its writes since its last fsync, for the test to take back after
//! a kill, as a power cut would. See `cluster/machine.rs` in the test kit for the other side.
//!
//! If `FAULTS_HOSTS` names a directory, each file in it is a host's name, and holds its address.

#![cfg(target_os = "linux")]
#![allow(clippy::missing_safety_doc, reason = "each function has its C namesake's contract")]

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::{self, File};
use std::io::Write;
use std::mem::ManuallyDrop;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

#[repr(C)]
struct Settings {
    clock_offset_seconds: AtomicI64,
    sync_delay_ms: AtomicI64,
    /// An errno with which every fsync fails, and one for every write that takes new space.
    sync_error: AtomicI64,
    growth_error: AtomicI64,
    /// The size of the disk that the node seems to have to itself.
    capacity_bytes: AtomicI64,
    /// Which calls do not return until this changes: a sum of the `HANG_` constants.
    hanging: AtomicI64,
    /// An errno for every read at an offset, which is how RocksDB reads its tables and blobs.
    read_error: AtomicI64,
}

const HANG_STATE_SYNCS: i64 = 1;
const HANG_LOG_SYNCS: i64 = 2;
const HANG_OTHER_SYNCS: i64 = 4;
const HANG_READS: i64 = 8;
const HANG_POLL_INTERVAL: Duration = Duration::from_millis(10);

static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| variable("FAULTS_DIR"));
static DATA: LazyLock<PathBuf> = LazyLock::new(|| variable("FAULTS_DATA"));
static SETTINGS: LazyLock<&Settings> = LazyLock::new(|| {
    let file = File::open(DIRECTORY.join("settings")).expect("no settings");
    let (size, fd) = (size_of::<Settings>(), file.as_raw_fd());
    // SAFETY: the file is as long as `Settings`, any bytes are valid for it, and it stays mapped.
    unsafe {
        let mapped =
            libc::mmap(std::ptr::null_mut(), size, libc::PROT_READ, libc::MAP_SHARED, fd, 0);
        assert_ne!(mapped, libc::MAP_FAILED);
        &*mapped.cast()
    }
});

thread_local! {
    /// Set while this library does I/O of its own.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Defines a C function, whose body can call the real one by the same name.
macro_rules! intercept {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            type Real = unsafe extern "C" fn($($type),*) -> $result;
            static REAL: LazyLock<Real> = LazyLock::new(|| {
                let name = concat!(stringify!($name), "\0").as_ptr().cast();
                // SAFETY: the C library defines this name with this signature.
                unsafe { std::mem::transmute::<*mut c_void, Real>(libc::dlsym(libc::RTLD_NEXT, name)) }
            });
            // SAFETY: the caller keeps the real function's contract.
            let $name = || unsafe { REAL($($argument),*) };
            if INSIDE.replace(true) {
                return $name();
            }
            let result = $body;
            INSIDE.set(false);
            result
        }
    )*};
}

intercept! {
    fn write(fd: c_int, data: *const c_void, len: usize) -> isize {
        before_write(fd, None, len).map_or_else(|errno| fail(errno) as isize, |()| write())
    }
    fn pwrite(fd: c_int, data: *const c_void, len: usize, offset: i64) -> isize {
        before_write(fd, Some(offset), len).map_or_else(|errno| fail(errno) as isize, |()| pwrite())
    }
    fn pwrite64(fd: c_int, data: *const c_void, len: usize, offset: i64) -> isize {
        before_write(fd, Some(offset), len).map_or_else(|errno| fail(errno) as isize, |()| pwrite64())
    }
    fn pread(fd: c_int, data: *mut c_void, len: usize, offset: i64) -> isize {
        before_read(fd).map_or_else(|errno| fail(errno) as isize, |()| pread())
    }
    fn pread64(fd: c_int, data: *mut c_void, len: usize, offset: i64) -> isize {
        before_read(fd).map_or_else(|errno| fail(errno) as isize, |()| pread64())
    }
    fn fallocate64(fd: c_int, mode: c_int, offset: i64, len: i64) -> c_int {
        setting(&SETTINGS.growth_error).map_or_else(fallocate64, fail)
    }
    fn fsync(fd: c_int) -> c_int {
        sync(fd, fsync)
    }
    fn fdatasync(fd: c_int) -> c_int {
        sync(fd, fdatasync)
    }
    fn statvfs64(path: *const c_char, disk: *mut libc::statvfs64) -> c_int {
        let result = statvfs64();
        if let (0, Some(capacity)) = (result, setting(&SETTINGS.capacity_bytes)) {
            // SAFETY: the real function has just filled it in.
            let disk = unsafe { &mut *disk };
            (disk.f_frsize, disk.f_blocks) = (1, capacity as u64);
            disk.f_bavail = disk.f_blocks.saturating_sub(used_bytes(&DATA));
        }
        result
    }
    fn connect(fd: c_int, address: *const libc::sockaddr, len: libc::socklen_t) -> c_int {
        bind_to_own_address(fd);
        connect()
    }
    fn getaddrinfo(
        host: *const c_char,
        service: *const c_char,
        hints: *const libc::addrinfo,
        found: *mut *mut libc::addrinfo
    ) -> c_int {
        // SAFETY: the host is a C string or null, and another C string may stand in for it.
        unsafe {
            match host.as_ref().and_then(|_| address_of(CStr::from_ptr(host))) {
                Some(address) => libc::getaddrinfo(address.as_ptr(), service, hints, found),
                None => getaddrinfo(),
            }
        }
    }
    fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> c_int {
        let result = clock_gettime();
        if result == 0 && clock == libc::CLOCK_REALTIME {
            // SAFETY: the real function has just filled it in.
            unsafe { (*time).tv_sec += SETTINGS.clock_offset_seconds.load(Relaxed) };
        }
        result
    }
}

/// Journals a write as its offset, the file's size, its length, and the bytes that it replaces
/// up to the last that is not zero.
fn before_write(fd: c_int, offset: Option<i64>, len: usize) -> Result<(), i64> {
    let Some((file, metadata)) = data_file(fd).filter(|_| len > 0) else { return Ok(()) };
    let size = metadata.len();
    // Every file that is written without an offset is only ever appended to.
    let offset = offset.map_or(size, |offset| offset as u64);
    if offset + len as u64 > size {
        setting(&SETTINGS.growth_error).map_or(Ok(()), Err)?;
    }
    let mut old = vec![0; len.min(size.saturating_sub(offset) as usize)];
    file.read_exact_at(&mut old, offset).expect("cannot read what is overwritten");
    if old != vec![0; old.len()] {
        old.truncate(old.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
    } else {
        old.clear();
    }
    let numbers = [offset, size, len as u64, old.len() as u64].map(u64::to_le_bytes);
    let journal = File::options().create(true).append(true).open(journal_path(&metadata));
    let record = [numbers.as_flattened(), &old].concat();
    journal.and_then(|mut journal| journal.write_all(&record)).expect("cannot write a journal");
    Ok(())
}

fn before_read(fd: c_int) -> Result<(), i64> {
    let is_faulty = setting(&SETTINGS.hanging).or(setting(&SETTINGS.read_error)).is_some();
    if !is_faulty || data_file(fd).is_none() {
        return Ok(());
    }
    hang_while(HANG_READS);
    setting(&SETTINGS.read_error).map_or(Ok(()), Err)
}

fn hang_while(calls: i64) {
    while SETTINGS.hanging.load(Relaxed) & calls != 0 {
        std::thread::sleep(HANG_POLL_INTERVAL);
    }
}

fn sync(fd: c_int, real: impl FnOnce() -> c_int) -> c_int {
    let Some((_, metadata)) = data_file(fd) else { return real() };
    hang_while(match path_of(fd) {
        Some(path) if path.starts_with(DATA.join("raftmq-state")) => HANG_STATE_SYNCS,
        Some(path) if path.starts_with(DATA.join("raftmq-log")) => HANG_LOG_SYNCS,
        _ => HANG_OTHER_SYNCS,
    });
    std::thread::sleep(Duration::from_millis(SETTINGS.sync_delay_ms.load(Relaxed) as u64));
    let result = setting(&SETTINGS.sync_error).map_or_else(real, fail);
    if result == 0 {
        // There is none if nothing was written.
        fs::remove_file(journal_path(&metadata)).ok();
    }
    result
}

/// Makes connections come from the loopback address `FAULTS_ADDRESS`, so that the test's proxies
/// can tell which node they are from.
fn bind_to_own_address(fd: c_int) {
    let own: Ipv4Addr = variable("FAULTS_ADDRESS").to_string_lossy().parse().expect("no address");
    let address = libc::sockaddr_in {
        sin_family: libc::AF_INET as libc::sa_family_t,
        sin_port: 0,
        sin_addr: libc::in_addr { s_addr: u32::from(own).to_be() },
        sin_zero: [0; 8],
    };
    // SAFETY: the address is as long as stated. A socket of another family just refuses it.
    unsafe {
        libc::bind(fd, (&raw const address).cast(), size_of_val(&address) as libc::socklen_t)
    };
}

fn address_of(host: &CStr) -> Option<CString> {
    let hosts = PathBuf::from(std::env::var_os("FAULTS_HOSTS")?);
    CString::new(fs::read(hosts.join(host.to_str().ok()?)).ok()?).ok()
}

fn data_file(fd: c_int) -> Option<(ManuallyDrop<File>, fs::Metadata)> {
    // SAFETY: the caller's descriptor is open for as long as its call lasts, and is not closed here.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(fd) });
    let metadata = file.metadata().ok().filter(fs::Metadata::is_file)?;
    path_of(fd)?.starts_with(&*DATA).then_some((file, metadata))
}

fn path_of(fd: c_int) -> Option<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{fd}")).ok()
}

fn journal_path(metadata: &fs::Metadata) -> PathBuf {
    DIRECTORY.join(metadata.ino().to_string())
}

fn used_bytes(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| used_bytes(&entry.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |file| file.len() / file.nlink().max(1)),
    }
}

fn setting(setting: &AtomicI64) -> Option<i64> {
    Some(setting.load(Relaxed)).filter(|value| *value != 0)
}

fn fail(errno: i64) -> c_int {
    // SAFETY: this points at the calling thread's errno.
    unsafe { *libc::__errno_location() = errno as c_int };
    -1
}

fn variable(name: &str) -> PathBuf {
    std::env::var_os(name).unwrap_or_else(|| panic!("{name} is not set")).into()
}
