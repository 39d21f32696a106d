//! Who is at the other end of a connection, and how fast it may go.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use millrace_metadata::{Quota, QuotaKind};
use millrace_security::tls;
use rustls::pki_types::CertificateDer;

use super::sasl::Sasl;
use super::{Close, Entrance, Listener, Seat};
use crate::Security;
use crate::executor::{Core, Timer};
use crate::limits::QUOTA_BURST;

const PREFIX: &str = "User:";
/// Kafka's name for a caller on a listener without authentication.
const ANONYMOUS: &str = "ANONYMOUS";

struct Stranger {
    seat: Seat,
    deadline: Instant,
    timer: Timer,
}

pub(crate) struct Gate {
    pub(super) core: Rc<Core>,
    listener: usize,
    enforces_acls: bool,
    principal: RefCell<Option<Rc<str>>>,
    is_super_user: Cell<bool>,
    /// Until it first has a principal.
    stranger: RefCell<Option<Stranger>>,
    pub(super) sasl: Option<Box<Sasl>>,
    /// It is over its quota, and nothing is read until then.
    paused_until: Cell<Option<Instant>>,
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").field("principal", &self.principal).finish_non_exhaustive()
    }
}

impl Gate {
    pub(super) fn new(core: Rc<Core>, listener: usize, seat: Option<Seat>) -> Self {
        let access = &core.shared.settings.access;
        let stranger = seat.map(|seat| Stranger {
            seat,
            deadline: Instant::now() + access.login_timeout,
            timer: core.timers.timer(),
        });
        Self {
            listener,
            enforces_acls: access.authenticates(),
            principal: RefCell::new(None),
            is_super_user: Cell::new(false),
            stranger: RefCell::new(stranger),
            sasl: core.shared.entrance.listeners[listener].security.has_sasl().then(Box::default),
            paused_until: Cell::new(None),
            core,
        }
    }

    pub(super) fn entrance(&self) -> &Entrance {
        &self.core.shared.entrance
    }

    pub(crate) fn listener(&self) -> &Listener {
        &self.entrance().listeners[self.listener]
    }

    /// Such as `User:ann`. `None` before the login.
    pub(crate) fn principal(&self) -> Option<Rc<str>> {
        self.principal.borrow().clone()
    }

    /// The principal's name alone.
    pub(super) fn with_user<T>(&self, look: impl FnOnce(Option<&str>) -> T) -> T {
        look(self.principal.borrow().as_deref().and_then(|it| it.strip_prefix(PREFIX)))
    }

    pub(crate) fn enforces_acls(&self) -> bool {
        self.enforces_acls
    }

    pub(crate) fn is_super_user(&self) -> bool {
        self.is_super_user.get()
    }

    /// Once any TLS handshake is done. Without SASL, that says all that there is to know.
    pub(super) fn recognise(&self, certificate: Option<&CertificateDer<'_>>) -> Result<(), Close> {
        match self.listener().security {
            Security::Plaintext | Security::Ssl => self.name(ANONYMOUS),
            Security::Mtls => {
                self.admit(&certificate.and_then(tls::subject).ok_or(Close::Nameless)?)
            }
            Security::SaslPlaintext | Security::SaslSsl => {}
        }
        Ok(())
    }

    /// `user` has proved who it is.
    pub(super) fn admit(&self, user: &str) {
        let admin = self.core.shared.settings.access.admin.as_ref();
        self.is_super_user.set(admin.is_some_and(|admin| admin.name == user));
        self.entrance().counts.logins.fetch_add(1, Relaxed);
        self.name(user);
    }

    fn name(&self, user: &str) {
        self.principal.replace(Some([PREFIX, user].concat().into()));
        if let Some(stranger) = self.stranger.take() {
            stranger.seat.leave();
        }
    }

    /// Ready once a stranger's time is up.
    pub(super) fn poll_expelled(&self, context: &mut Context<'_>) -> Poll<Close> {
        let Some(stranger) = &mut *self.stranger.borrow_mut() else { return Poll::Pending };
        if stranger.seat.poll_lost(context).is_ready() {
            return Poll::Ready(Close::MadeWay);
        }
        stranger.timer.poll_until(stranger.deadline, context).map(|()| Close::LoginTimeout)
    }

    fn quota(&self, kind: QuotaKind, client_id: &str) -> Option<Quota> {
        let cluster = self.core.cluster();
        if !cluster.has_quotas() {
            return None;
        }
        self.with_user(|user| cluster.quota(kind, user?, client_id))
    }

    /// The most that one fetch should return, so that the pause after it stays short.
    pub(crate) fn fetch_limit(&self, client_id: Option<&str>) -> usize {
        let quota = self.quota(QuotaKind::Fetch, client_id.unwrap_or_default());
        quota.map_or(usize::MAX, |it| {
            it.bytes_per_second.saturating_mul(QUOTA_BURST.as_secs()) as usize
        })
    }

    /// Counts `bytes` against the quota, if there is one. Returns the `throttle_time_ms` to answer
    /// with at once, for which time no more is read (KIP-219).
    pub(crate) fn charge(&self, kind: QuotaKind, client_id: Option<&str>, bytes: usize) -> i32 {
        let client_id = client_id.unwrap_or_default();
        let Some(quota) = self.quota(kind, client_id) else { return 0 };
        let (entrance, now) = (self.entrance(), Instant::now());
        let pause = self.with_user(|user| {
            let (user, client_id) =
                (user.filter(|_| quota.per_user), quota.per_client.then_some(client_id));
            let name = (kind == QuotaKind::Fetch, user, client_id);
            entrance.buckets.charge(name, quota.bytes_per_second, bytes, now)
        });
        let milliseconds = i32::try_from(pause.as_millis()).unwrap_or(i32::MAX);
        if milliseconds > 0 {
            let pause = Duration::from_millis(milliseconds.unsigned_abs().into());
            self.paused_until.set(self.paused_until.get().max(Some(now + pause)));
            entrance.counts.throttled_requests.fetch_add(1, Relaxed);
            entrance.counts.throttled_micros.fetch_add(pause.as_micros() as u64, Relaxed);
        }
        milliseconds
    }

    pub(super) fn take_pause(&self) -> Option<Instant> {
        self.paused_until.take()
    }
}
