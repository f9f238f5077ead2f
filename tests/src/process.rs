//! Child processes that never outlive their owner.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use anyhow::{Context, ensure};
use tokio::io::AsyncWriteExt;

/// A program from the folder that `OTHER_TOOLS` names, from `.tools`, or else from PATH.
pub fn tool(name: &str) -> Command {
    let folders =
        std::env::var_os("OTHER_TOOLS").map(PathBuf::from).into_iter().chain([crate::repository().join(".tools/bin")]);
    Command::new(folders.map(|folder| folder.join(name)).find(|path| path.exists()).unwrap_or(name.into()))
}

/// A binary of the build that this program belongs to.
pub fn built(name: &str) -> PathBuf {
    let own = std::env::current_exe().unwrap_or_default();
    own.ancestors().skip(1).take(2).map(|folder| folder.join(name)).find(|path| path.exists()).unwrap_or(name.into())
}

/// A port below the range from which the kernel hands out its own, so that it stays free.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let start = (std::process::id() % 200) as u16 * 100;
    loop {
        let port = 10_000 + (start + NEXT.fetch_add(1, Ordering::Relaxed)) % 22_000;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

/// Runs a command to its end, and returns what it printed.
pub async fn run(command: Command, input: &str) -> anyhow::Result<String> {
    let name = format!("{:?}", command.get_program());
    let mut command = tokio::process::Command::from(command);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().with_context(|| format!("cannot start {name}: `make tools` installs it"))?;
    let stdin = child.stdin.take();
    let (_, output) =
        tokio::join!(async move { stdin?.write_all(input.as_bytes()).await.ok() }, child.wait_with_output());
    let output = output?;
    ensure!(
        output.status.success(),
        "{name} failed: {}{}",
        String::from_utf8_lossy(&output.stderr),
        String::from_utf8_lossy(&output.stdout)
    );
    Ok(String::from_utf8(output.stdout)?)
}

#[derive(Debug)]
pub(crate) struct Exited(String);

impl std::fmt::Display for Exited {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Exited {}

pub struct Process {
    command: Command,
    child: Option<Child>,
    /// Its output goes to this path with `.out` and `.log`.
    stem: PathBuf,
}

impl Process {
    pub fn start(command: Command, folder: &Path, name: &str) -> anyhow::Result<Self> {
        let mut process = Self { command, child: None, stem: folder.join(name) };
        process.restart()?;
        Ok(process)
    }

    /// Restarts it with more arguments, and without those that start with any of `without`.
    pub fn reconfigure(&mut self, without: &[&str], with: &[String]) -> anyhow::Result<()> {
        let mut command = Command::new(self.command.get_program());
        command
            .args(
                self.command
                    .get_args()
                    .filter(|argument| !without.iter().any(|prefix| argument.to_string_lossy().starts_with(prefix))),
            )
            .args(with);
        command.envs(self.command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        self.command = command;
        self.restart()
    }

    /// Sets a variable for its next start.
    pub fn set_env(&mut self, name: &str, value: &str) {
        self.command.env(name, value);
    }

    pub fn restart(&mut self) -> anyhow::Result<()> {
        self.kill();
        let append = |extension| File::options().create(true).append(true).open(self.stem.with_extension(extension));
        self.command.stdin(Stdio::null()).stdout(append("out")?).stderr(append("log")?);
        let program = self.command.get_program().to_owned();
        self.child =
            Some(self.command.spawn().with_context(|| format!("cannot start {program:?}: `make tools` installs it"))?);
        Ok(())
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            _ = child.kill();
            _ = child.wait();
        }
    }

    pub fn id(&self) -> anyhow::Result<u32> {
        self.child.as_ref().map(Child::id).context("it is not running")
    }

    /// The most memory that it has had, in MiB.
    pub fn peak_mib(&self) -> anyhow::Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id()?))?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        Ok(kib.context("no peak")?.parse::<u64>()? / 1024)
    }

    /// Sends it a signal, such as `STOP`.
    pub async fn signal(&self, name: &str) -> anyhow::Result<()> {
        let mut kill = Command::new("sh");
        kill.arg("-c").arg(format!("kill -{name} {}", self.id()?));
        run(kill, "").await.map(drop)
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(self.stem.with_extension("out")).unwrap_or_default()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.stem.with_extension("log")).unwrap_or_default()
    }

    /// An error, with the end of its log, if it has stopped.
    pub fn check(&mut self) -> anyhow::Result<()> {
        match self.child.as_mut().map(Child::try_wait).transpose()?.flatten() {
            Some(status) => {
                Err(Exited(format!("{} ended with {status}:\n{}", self.stem.display(), self.end_of_log())).into())
            }
            None => Ok(()),
        }
    }

    pub fn end_of_log(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(25)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
