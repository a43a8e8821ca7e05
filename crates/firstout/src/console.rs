//! What the measuring commands print: results on stdout, and everything else on stderr.

use std::io::{self, IsTerminal, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use firstout_bench::Progress;
use firstout_report::{Terminal, inert};

const MAX_COLUMNS: usize = 110;
/// A log gets a line of progress at most this often.
const LOG_INTERVAL: Duration = Duration::from_secs(10);
const CLEAR_LINE: &str = "\r\x1b[K";

pub(crate) fn terminal() -> Terminal {
    let color = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
    let columns = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| usize::from(width.0).min(MAX_COLUMNS));
    Terminal { color, columns: columns.unwrap_or(Terminal::PLAIN.columns) }
}

fn takes_escapes(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub(crate) fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    checked(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()))
}

/// A reader that has gone, such as `head`, is no error. Any other failure to write to stdout is.
fn checked(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            fail(&format!("cannot write to stdout: {error}"));
            Err(error)
        }
        _ => Ok(()),
    }
}

/// Of a command whose whole work was this write to stdout.
pub(crate) fn exit_code_of(written: io::Result<()>) -> std::process::ExitCode {
    checked(written).map_or(firstout_results::ExitCode::Usage, |()| firstout_results::ExitCode::Valid).into()
}

/// Prints a command's whole output, and gives its exit code.
pub(crate) fn answer(output: Result<String, impl ToString>) -> std::process::ExitCode {
    let printed = output.map_err(|error| fail(&error.to_string())).is_ok_and(|text| print(&text).is_ok());
    if printed { firstout_results::ExitCode::Valid } else { firstout_results::ExitCode::Usage }.into()
}

pub(crate) fn say(text: &str) {
    clear_progress();
    let _ = writeln!(io::stderr(), "{}", inert(text));
}

pub(crate) fn fail(message: &str) {
    say(&format!("error: {message}"));
}

pub(crate) fn clear_progress() {
    if takes_escapes(&io::stderr()) {
        let _ = write!(io::stderr(), "{CLEAR_LINE}");
    }
}

/// Redraws one line in a terminal, and adds a line now and then to a log.
pub(crate) fn progress() -> impl Fn(&Progress<'_>) + Send + Sync {
    let last_logged = Mutex::new(Instant::now());
    move |&Progress { news, stage, next, done, total, time_left }| {
        if let Some(news) = news {
            return say(news);
        }
        let stage = stage.map(|stage| format!("{stage}: ")).unwrap_or_default();
        let left = time_left.map(|left| humantime::format_duration(Duration::from_secs(left.as_secs() + 1)));
        let left = left.map(|left| format!(", about {left} left")).unwrap_or_default();
        let line = inert(&format!("[{}/{total}{left}] {stage}{next}", done + 1)).replace('\n', " ");
        let mut last = last_logged.lock().expect("no panic under this lock");
        if takes_escapes(&io::stderr()) {
            // With wrapping off, a long line cannot leave a second one behind.
            let _ = write!(io::stderr(), "{CLEAR_LINE}\x1b[?7l{line}\x1b[?7h");
        } else if done == 0 || last.elapsed() >= LOG_INTERVAL {
            *last = Instant::now();
            say(&line);
        }
    }
}
