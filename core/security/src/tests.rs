use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::Secret;
use crate::authority::Authority;
use crate::sasl::{Login, Mechanism, SaslError, read_plain};
use crate::scram::{Client, Credential, Greeted, Hash, Stretcher};
use crate::tls::{self, Identity, Reloading, TlsError};

fn log_in(login: &Login, credential: &Credential) -> Result<String, SaslError> {
    let (mut client, first) = login.begin();
    let (server, challenge) = Greeted::read(&first)?.challenge(credential.clone());
    let (user, last) = server.finish(&client.step(&challenge)?.unwrap())?;
    assert_eq!(client.step(&last)?, None);
    Ok(user)
}

#[test]
fn both_sides_give_the_example_of_rfc_7677() {
    let (hash, password) = (Hash::Sha256, Secret::new("pencil"));
    let salt = BASE64.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
    let credential =
        Credential::from_salted(hash, hash.stretch(&password, &salt, 4096).expose(), &salt, 4096);
    let password = Arc::new(Stretcher::new(password));
    let (mut client, first) = Client::begin(hash, "user", password, "rOprNGfwEbeRWgbNEkqO".into());
    let (server, challenge) =
        Greeted::read(&first).unwrap().challenge_with(credential, "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0");
    let proof = client.step(&challenge).unwrap().unwrap();
    assert!(proof.ends_with(b",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
    let (_, last) = server.finish(&proof).unwrap();
    assert_eq!(last, b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
    assert_eq!(client.step(b"v=AAAA"), Err(SaslError::UnprovedServer));
    assert_eq!(client.step(&last), Ok(None));
}

#[test]
fn only_the_right_password_logs_in_and_any_name_survives() {
    for hash in [Hash::Sha256, Hash::Sha512] {
        let (right, wrong, name) = (Secret::new("right"), Secret::new("wrong"), "a=2C,b=é");
        let login = |password: &Secret| Login::new(Mechanism::Scram(hash), name, password.clone());
        let (credential, ann) = (Credential::new(hash, &right), login(&right));
        assert_eq!(log_in(&ann, &credential).as_deref(), Ok(name));
        assert_eq!(log_in(&ann, &Credential::new(hash, &right)).as_deref(), Ok(name), "a new salt");
        assert_eq!(log_in(&login(&wrong), &credential), Err(SaslError::WrongCredentials));
        assert_eq!([credential.accepts(&right), credential.accepts(&wrong)], [true, false]);

        let decoy = |user| Credential::decoy(hash, user, b"key");
        assert_eq!(log_in(&ann, &decoy(name)), Err(SaslError::WrongCredentials));
        assert_eq!(decoy("a").salt, decoy("a").salt);
        assert_ne!(decoy("a").salt, decoy("b").salt);
        assert_eq!(decoy("a").salt.len(), credential.salt.len());
        assert!(!format!("{ann:?}").contains("right"));
    }
}

#[test]
fn a_proof_is_good_for_one_challenge() {
    let (hash, password) = (Hash::Sha256, Secret::new("right"));
    let credential = Credential::new(hash, &password);
    let (mut client, first) = Login::new(Mechanism::Scram(hash), "ann", password).begin();
    let challenge = || Greeted::read(&first).unwrap().challenge(credential.clone());
    let proof = client.step(&challenge().1).unwrap().unwrap();
    assert!(matches!(challenge().0.finish(&proof), Err(SaslError::Malformed(_))));
}

#[test]
fn bad_messages_are_refused() {
    let firsts = [
        "",
        "n,,",
        "p=tls,,n=a,r=b",
        "n,,n=,r=b",
        "n,,m=x,n=a,r=b",
        "n,,n=a=é,r=b",
        "n,a=b,n=a,r=b",
    ];
    for first in firsts {
        assert!(Greeted::read(first.as_bytes()).is_err(), "{first}");
    }
    assert_eq!(Greeted::read(b"n,a=a,n=a,r=b,tokenauth=false").unwrap().user(), "a");
    for plain in ["", "a\0b", "\0\0b", "\0a\0", "b\0a\0c", "\0a\0b\0c"] {
        assert!(read_plain(plain.as_bytes()).is_err(), "{plain:?}");
    }
    let (_, plain) = Login::new(Mechanism::Plain, "a", Secret::new("b")).begin();
    assert_eq!(read_plain(&plain), Ok(("a".into(), Secret::new("b"))));

    let password = Arc::new(Stretcher::new(Secret::new("b")));
    let (mut client, _) = Client::begin(Hash::Sha256, "a", password, "N".into());
    assert_eq!(client.step(b"r=NM,s=AAAA,i=1"), Err(SaslError::Iterations(1)));
    assert!(matches!(client.step(b"r=M,s=AAAA,i=4096"), Err(SaslError::Malformed(_))));
}

#[test]
fn a_secret_is_read_as_editors_save_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |bytes: &[u8]| {
        std::fs::write(file.path(), bytes).unwrap();
        Secret::from_file(file.path()).ok()
    };
    for saved in ["a b ", "a b \n", "\u{feff}a b \r\n\r\n"] {
        assert_eq!(read(saved.as_bytes()), Some(Secret::new("a b ")), "{saved:?}");
    }
    for bad in [&b"\n"[..], b"\xff\xfea\0", &[b'a'; 5000]] {
        assert_eq!(read(bad), None);
    }
}

#[test]
fn changed_files_are_loaded_and_bad_ones_keep_the_old() {
    let folder = tempfile::tempdir().unwrap();
    let authority = Authority::new(folder.path(), "ca");
    let (identity, other) = (authority.issue("broker"), authority.issue("other"));
    let certificate = CertificateDer::from_pem_file(&identity.chain).unwrap();
    assert_eq!(tls::subject(&certificate).as_deref(), Some("CN=broker"));

    let reloading = Reloading::server(&identity, Some(&authority.path)).unwrap();
    let look = || {
        let mut said = None;
        (reloading.current(|result| said = Some(result.map_err(|it| it.to_string()))), said)
    };
    let (first, said) = look();
    assert_eq!(said, None);
    std::fs::rename(&other.chain, &identity.chain).unwrap();
    let (kept, said) = look();
    assert!(Arc::ptr_eq(&first, &kept) && said.unwrap().unwrap_err().contains("is not that of"));
    assert_eq!(look().1, None);
    std::fs::rename(&other.key, &identity.key).unwrap();
    let (new, said) = look();
    assert!(!Arc::ptr_eq(&first, &new) && said == Some(Ok(())));

    let swapped = Identity { chain: identity.key, key: identity.chain };
    assert!(tls::server(&swapped, None).unwrap_err().to_string().contains("holds no certificate"));
}

#[test]
fn a_failed_load_is_tried_again_now_and_then_and_reported_once() {
    let (folder, attempts) = (tempfile::tempdir().unwrap(), AtomicU32::new(0));
    let path = folder.path().join("file");
    let reloading =
        Reloading::new(vec![path.clone()], move || match attempts.fetch_add(1, Relaxed) {
            1 | 2 => Err(TlsError::Unusable { path: "file".into(), cause: "not valid yet".into() }),
            attempt => Ok(attempt),
        });
    let (reloading, mut said) = (reloading.unwrap(), Vec::new());
    std::fs::write(path, "new").unwrap();
    let start = Instant::now();
    let loaded = [0, 1, 3, 4, 6, 60].map(|seconds| {
        *reloading.current_at(start + Duration::from_secs(seconds), |it| said.push(it.is_ok()))
    });
    assert_eq!(loaded, [0, 0, 0, 0, 3, 3]);
    assert_eq!(said, [false, true]);
}
