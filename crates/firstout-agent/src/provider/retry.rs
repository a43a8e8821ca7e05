//! When to ask a busy or failing Provider again. No I/O, and no clock.

use std::time::{Duration, SystemTime};

use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};

const MAX_RETRIES: u32 = 4;
const FIRST_WAIT: Duration = Duration::from_millis(500);
/// Rate limits are counted by the minute. A longer wait is the user's to decide on.
const MAX_WAIT: Duration = Duration::from_mins(1);

/// Why a request gave no reply.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(crate) message: String,
    pub(super) retry: Retry,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Retry {
    Never,
    /// The fault may pass, and the Provider did not say when.
    Soon,
    After(Duration),
}

impl Failure {
    /// How long to wait before the next request, or the error to give up with. `jitter` is a random byte, which keeps
    /// sessions that were refused together from coming back together.
    pub(crate) fn wait(&self, retries_made: u32, jitter: u8) -> Result<Duration, String> {
        let message = &self.message;
        match self.retry {
            Retry::Never => Err(message.clone()),
            Retry::After(wait) if wait > MAX_WAIT => Err(format!("Try again in {} s. {message}", wait.as_secs())),
            _ if retries_made >= MAX_RETRIES => Err(format!("Gave up after {} tries. {message}", retries_made + 1)),
            Retry::After(wait) => Ok(wait),
            Retry::Soon => Ok((FIRST_WAIT * (1 << retries_made)).mul_f64(1.0 - f64::from(jitter) / 1024.0)),
        }
    }
}

/// The wait that `Retry-After` asks for, as seconds or as a date.
pub(super) fn asked_wait(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(header(name)?).ok();
    if let Ok(seconds) = header(RETRY_AFTER)?.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    // The date is by the server's clock, which may differ from this machine's.
    Some(date(RETRY_AFTER)?.duration_since(date(DATE).unwrap_or(now)).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(retry: Retry, retries_made: u32, jitter: u8) -> Result<u128, String> {
        Failure { message: "Busy.".into(), retry }.wait(retries_made, jitter).map(|wait| wait.as_millis())
    }

    #[test]
    fn waits_double_and_then_end() {
        assert_eq!([0, 1, 2, 3].map(|made| wait(Retry::Soon, made, 0).unwrap()), [500, 1000, 2000, 4000]);
        assert_eq!(wait(Retry::Soon, 0, u8::MAX), Ok(375));
        assert_eq!(wait(Retry::Soon, 4, 0).unwrap_err(), "Gave up after 5 tries. Busy.");
    }

    #[test]
    fn an_asked_wait_is_never_shortened() {
        assert_eq!(wait(Retry::After(MAX_WAIT), 0, u8::MAX), Ok(60_000));
        assert_eq!(wait(Retry::After(Duration::from_secs(61)), 0, 0).unwrap_err(), "Try again in 61 s. Busy.");
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_by_the_servers_clock() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:30 GMT").unwrap();
        let asked = |value: &str, date: &str| {
            let headers = [(RETRY_AFTER, value), (DATE, date)].map(|(name, text)| (name, text.parse().unwrap()));
            asked_wait(&headers.into_iter().collect(), now).map(|wait| wait.as_millis())
        };
        assert_eq!(["7", "0.5"].map(|value| asked(value, "")), [Some(7000), Some(500)]);
        for date in ["Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT", "Sun Nov  6 08:49:37 1994"] {
            assert_eq!(asked(date, ""), Some(7000));
            assert_eq!(asked(date, "Sun, 06 Nov 1994 08:49:35 GMT"), Some(2000));
            assert_eq!(asked(date, "Sun, 06 Nov 1994 09:00:00 GMT"), Some(0));
        }
        assert_eq!(["", "soon", "-1", "NaN", "inf"].map(|value| asked(value, "")), [None; 5]);
    }
}
