//! Files that are whole or absent, their digests and their compression.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rayon::prelude::*;
use rustix::fs::{Mode, OFlags};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use zerocopy::IntoBytes;

use crate::model::{Error, ErrorKind, OrCannot, Result};

/// Every exported file bears this time after the epoch, the first day of 2020, so that a build's
/// products are newer.
pub const EXPORT_TIME: Duration = Duration::from_secs(1_577_836_800);

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Opens a file so that reading it leaves its time of access alone, which only its owner may do.
/// That time tells a freeze what a bench used.
pub fn open_unnoticed(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOATIME;
    let opened = rustix::fs::open(path, flags, Mode::empty());
    opened.map(File::from).or_else(|_| File::open(path))
}

pub fn sha256_of_file(path: &Path) -> Result<String> {
    let mut file = Hashing::new(open_unnoticed(path).or_cannot("read", path)?);
    let mut buffered = io::BufReader::with_capacity(1 << 18, &mut file);
    io::copy(&mut buffered, &mut io::sink()).or_cannot("read", path)?;
    Ok(file.digest())
}

/// A reader or writer that takes the SHA-256 of what passes through it.
pub struct Hashing<T> {
    pub inner: T,
    hasher: Sha256,
}

impl<T> Hashing<T> {
    pub fn new(inner: T) -> Hashing<T> {
        Hashing {
            inner,
            hasher: Sha256::new(),
        }
    }

    pub fn digest(&self) -> String {
        hex::encode(self.hasher.clone().finalize())
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner
            .read(buffer)
            .inspect(|count| self.hasher.update(&buffer[..*count]))
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner
            .write(bytes)
            .inspect(|count| self.hasher.update(&bytes[..*count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// One zstd frame. Its bytes depend neither on the count of workers nor on how the input is cut
/// into writes.
pub fn compressor<W: Write>(sink: W) -> io::Result<zstd::Encoder<'static, W>> {
    let mut encoder = zstd::Encoder::new(sink, 3)?;
    encoder.include_checksum(true)?;
    encoder.multithread(2)?;
    encoder.set_parameter(zstd::zstd_safe::CParameter::JobSize(4 << 20))?;
    Ok(encoder)
}

pub fn is_stdio(path: &Path) -> bool {
    path == Path::new("-")
}

/// A file, or standard input for `-`.
pub fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    Ok(if is_stdio(path) {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).or_cannot("read", path)?)
    })
}

/// Reads to the end, and refuses more than `most` bytes.
pub fn read_at_most(reader: impl Read, most: u64, shown: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let outcome = reader.take(most + 1).read_to_end(&mut bytes);
    outcome.or_cannot("read", shown)?;
    if bytes.len() as u64 > most {
        return Err(too_large(shown, most));
    }
    Ok(bytes)
}

fn too_large(path: &Path, most: u64) -> Error {
    let (path, most) = (path.display(), most >> 20);
    error!("{path} is larger than the limit of {most} MiB")
}

/// Reads a file that a stranger's code may have made: never through a link, and never a device or a
/// pipe.
pub fn read_regular(path: &Path, most: u64) -> Result<Vec<u8>> {
    read_at_most(open_regular(path)?, most, path)
}

/// The same for an array of doubles, whose parts are read side by side.
pub fn read_doubles(path: &Path, most: u64) -> Result<Vec<f64>> {
    const PART: usize = 2 << 20;
    let file = open_regular(path)?;
    let size = file.metadata().or_cannot("read", path)?.len();
    if size > most {
        return Err(too_large(path, most));
    }
    let mut values = super::memory::zeroed::<f64>(size as usize / size_of::<f64>());
    let parts = values.as_mut_bytes().par_chunks_mut(PART).enumerate();
    parts
        .try_for_each(|(at, part)| file.read_exact_at(part, (at * PART) as u64))
        .or_cannot("read", path)?;
    Ok(values)
}

pub fn open_regular(path: &Path) -> Result<File> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
    let opened = rustix::fs::open(path, flags, Mode::empty()).map_err(io::Error::from);
    let file = File::from(opened.or_cannot("read", path)?);
    if !file.metadata().or_cannot("read", path)?.is_file() {
        bail!("{} is not a plain file", path.display());
    }
    Ok(file)
}

/// A stranger's text as the name of a file in the current folder. Its end, which tells files apart,
/// is kept.
pub fn safe_name(text: &str) -> String {
    let safe = text.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    let end = &safe[safe.len().saturating_sub(100)..];
    end.trim_start_matches('-').into()
}

/// A folder's entries. One that cannot be read has none.
pub fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = std::fs::DirEntry> {
    std::fs::read_dir(folder).into_iter().flatten().flatten()
}

pub fn parent(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

const PART: [&str; 2] = [".kernelseal-", ".part"];

/// A file to write and then rename. It is locked for as long as its writer lives.
fn beside(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    loop {
        let part = tempfile::Builder::new()
            .prefix(PART[0])
            .suffix(PART[1])
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(parent(path))?;
        // Another process may have cleared it away before it was locked.
        if part.as_file().lock().is_err() || part.path().exists() {
            return Ok(part);
        }
    }
}

/// Removes the parts that writers left in a folder when they were killed.
fn clear_parts(folder: &Path) {
    for entry in entries(folder) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_part = name.starts_with(PART[0]) && name.ends_with(PART[1]);
        if is_part
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(part) = File::options().append(true).open(entry.path())
            && part.try_lock().is_ok()
        {
            std::fs::remove_file(entry.path()).ok();
        }
    }
}

/// The room that an ordinary user has left on a folder's disk.
pub fn free_bytes(folder: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(folder).ok()?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Writes a file that need not outlast this process.
pub fn write_passing(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let opened = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(mode)
        .open(path);
    opened
        .and_then(|mut file| file.write_all(bytes))
        .or_cannot("write", path)
}

/// Creates a file whole, unless it is there already. Of two that race, one wins. Says whether this
/// one did.
pub fn create_once(path: &Path, bytes: &[u8], mode: u32) -> Result<bool> {
    let mut file = beside(path, mode).or_cannot("write", path)?;
    file.write_all(bytes)
        .and_then(|()| file.as_file().sync_all())
        .or_cannot("write", path)?;
    match file.persist_noclobber(path) {
        Ok(_) => Ok(true),
        Err(lost) if lost.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(lost) => Err(Error::io("write", path, &lost.error)),
    }
}

/// A place for output that was found writable before the work began.
#[derive(Clone, Debug)]
pub struct Destination {
    pub path: PathBuf,
    replace: bool,
}

impl Destination {
    pub fn new(path: &Path, replace: bool) -> Result<Destination> {
        let destination = Destination {
            path: path.into(),
            replace,
        };
        if destination.is_stream() {
            return Ok(destination);
        }
        if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(Error::io(
                "write",
                path,
                &io::ErrorKind::IsADirectory.into(),
            ));
        }
        match path.symlink_metadata() {
            Ok(_) if !replace => return Err(destination.taken()),
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                return Err(Error::io("write", path, &cause));
            }
            _ => {}
        }
        clear_parts(parent(path));
        beside(path, 0o600).map_err(|cause| Error::io("write", path, &cause.kind().into()))?;
        Ok(destination)
    }

    /// `STEM.ENDING` in the current folder, or `STEM-2.ENDING` and so on where that is taken.
    pub fn unused(stem: &str, ending: &str) -> Result<Destination> {
        let stem = safe_name(stem);
        let (mut path, mut count) = (PathBuf::from(format!("{stem}.{ending}")), 1);
        while path.symlink_metadata().is_ok() {
            count += 1;
            path = format!("{stem}-{count}.{ending}").into();
        }
        Destination::new(&path, false)
    }

    /// Standard output, a device or a pipe is written to in place, and never replaced.
    fn is_stream(&self) -> bool {
        let found = self.path.metadata();
        is_stdio(&self.path) || found.is_ok_and(|file| !file.is_file() && !file.is_dir())
    }

    fn taken(&self) -> Error {
        error!("{} already exists", self.path.display())
            .of_kind(ErrorKind::Exists)
            .note("choose another name with -o, or pass --force to replace it")
    }

    /// The file appears under its name only once all of it is on the disk.
    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let path = &self.path;
        let buffered = |sink: &mut dyn Write| {
            let mut sink = io::BufWriter::with_capacity(1 << 18, sink);
            fill(&mut sink)
                .and_then(|()| sink.flush())
                .or_cannot("write", path)
        };
        if is_stdio(path) {
            return buffered(&mut io::stdout().lock());
        }
        if self.is_stream() {
            let opened = File::options().write(true).open(path);
            return buffered(&mut opened.or_cannot("write", path)?);
        }
        let mut file = beside(path, 0o666).or_cannot("write", path)?;
        buffered(file.as_file_mut())?;
        file.as_file().sync_all().or_cannot("write", path)?;
        let kept = if self.replace {
            file.persist(path)
        } else {
            file.persist_noclobber(path)
        };
        kept.map(drop).map_err(|lost| match lost.error.kind() {
            io::ErrorKind::AlreadyExists => self.taken(),
            _ => Error::io("write", path, &lost.error),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.kseal");
        std::fs::write(&path, "old").unwrap();
        let full = |sink: &mut dyn Write| {
            sink.write_all(b"half")
                .and(Err(io::ErrorKind::StorageFull.into()))
        };
        let error = Destination::new(&path, true)
            .unwrap()
            .write(full)
            .unwrap_err();
        assert!(error.to_string().contains("free some space"));
        assert_eq!(std::fs::read(&path).unwrap(), b"old");
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_killed_writers_part_is_cleared_and_a_living_ones_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let (path, dead) = (
            folder.path().join("a"),
            folder.path().join(".kernelseal-x.part"),
        );
        let living = beside(&path, 0o600).unwrap();
        std::fs::write(&dead, "half").unwrap();
        Destination::new(&path, false).unwrap();
        assert!(!dead.exists() && living.path().exists());
    }

    #[test]
    fn a_file_that_appears_during_the_work_is_not_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let destination = Destination::new(&folder.path().join("a"), false).unwrap();
        std::fs::write(&destination.path, "theirs").unwrap();
        assert!(
            destination
                .write(|sink| sink.write_all(b"ours"))
                .unwrap_err()
                .message
                .contains("already exists")
        );
        assert_eq!(std::fs::read(&destination.path).unwrap(), b"theirs");
    }
}
