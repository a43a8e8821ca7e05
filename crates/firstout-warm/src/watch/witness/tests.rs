use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};

use tempfile::TempDir;

use super::*;
use crate::watch::Watched;

/// A folder with `config`, `skills/a/skill.md`, `package/lib/index.js`, and `linked`, a link to `dotfiles/real`.
struct Scene {
    root: TempDir,
    witness: Witness,
}

impl Scene {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        for name in ["config", "skills/a/skill.md", "package/lib/index.js", "dotfiles/real"] {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "one").unwrap();
        }
        symlink("dotfiles/real", root.path().join("linked")).unwrap();
        symlink("..", root.path().join("skills/a/loop")).unwrap();
        let watched = |name: &str| Watched { label: name.into(), path: root.path().join(name), deep: true };
        let package = Code { label: "package".into(), folder: root.path().join("package") };
        let paths = ["config", "skills", "linked", "absent/deep/file"].map(watched).into();
        Self { witness: Witness::begin(&WatchList { paths, code: vec![package] }).unwrap(), root }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }
}

fn verdict(change: impl FnOnce(&mut Scene)) -> Result<(), Reason> {
    let mut scene = Scene::new();
    change(&mut scene);
    scene.witness.confirm_unchanged()
}

#[track_caller]
fn assert_stale(label: &str, change: impl FnOnce(&mut Scene)) {
    assert_eq!(verdict(change), Err(Reason::changed(label)));
}

#[test]
fn what_is_not_watched_does_not_count() {
    assert_eq!(verdict(|scene| scene.write("other", "two")), Ok(()));
}

#[test]
fn edits_new_files_and_removals_count() {
    assert_stale("config", |scene| scene.write("config", "two"));
    assert_stale("config", |scene| scene.remove("config"));
    assert_stale("config", |scene| {
        fs::set_permissions(scene.path("config"), fs::Permissions::from_mode(0o200)).unwrap();
    });
    assert_stale("skills/a/skill.md", |scene| scene.write("skills/a/skill.md", "two"));
    assert_stale("skills/b.md", |scene| scene.write("skills/b.md", ""));
    assert_stale("linked", |scene| scene.write("dotfiles/real", "two"));
    assert_stale("absent/deep/file", |scene| fs::create_dir(scene.path("absent")).unwrap());
    assert_stale("package", |scene| scene.write("package/lib/index.js", "two"));
}

#[test]
fn an_edit_that_keeps_size_and_time_counts() {
    assert_stale("config", |scene| {
        let before = fs::metadata(scene.path("config")).unwrap().modified().unwrap();
        scene.write("config", "two");
        File::open(scene.path("config")).unwrap().set_modified(before).unwrap();
    });
}

#[test]
fn a_change_that_sends_no_event_counts() {
    assert_stale("config", |scene| {
        fs::hard_link(scene.path("config"), scene.path("elsewhere")).unwrap();
        scene.write("elsewhere", "other");
    });
}

#[test]
fn a_change_that_was_undone_counts() {
    assert_stale("config", |scene| ["two", "one"].into_iter().for_each(|text| scene.write("config", text)));
    assert_stale("linked", |scene| ["two", "one"].into_iter().for_each(|text| scene.write("dotfiles/real", text)));
    assert_stale("config", |scene| {
        scene.rename("config", "aside");
        scene.rename("aside", "config");
    });
    assert_stale("config", |scene| {
        scene.remove("config");
        scene.write("config", "one");
    });
    assert_stale("skills/b.md", |scene| {
        scene.write("skills/b.md", "brief");
        scene.remove("skills/b.md");
    });
    assert_stale("absent/deep/file", |scene| {
        fs::create_dir(scene.path("absent")).unwrap();
        fs::remove_dir(scene.path("absent")).unwrap();
    });
}

#[test]
fn rewrites_with_the_same_content_do_not_count() {
    let rewrites: [fn(&Scene); 5] = [
        |scene| scene.write("config", "one"),
        |scene| File::open(scene.path("config")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap(),
        |scene| {
            scene.write("skills/a/skill.md.tmp", "one");
            scene.rename("skills/a/skill.md.tmp", "skills/a/skill.md");
        },
        |scene| {
            scene.write("config.tmp", "one");
            scene.rename("config", "config.orig");
            scene.rename("config.tmp", "config");
        },
        |scene| {
            scene.write("skills/lock", "");
            scene.remove("skills/lock");
        },
    ];
    let mut scene = Scene::new();
    for (number, rewrite) in rewrites.iter().enumerate() {
        rewrite(&scene);
        assert_eq!(scene.witness.confirm_unchanged(), Ok(()), "rewrite {number}");
    }
}

#[test]
fn a_half_written_file_gets_time_but_is_not_handed_out() {
    let mut scene = Scene::new();
    let _open = File::create(scene.path("config")).unwrap();
    assert_eq!(scene.witness.confirm_unchanged(), Err(Reason::changed("config")));
    std::thread::sleep(scene.witness.deadline().unwrap().saturating_duration_since(Instant::now()));
    assert_eq!(scene.witness.poll(), Err(Reason::changed("config")));
}

#[test]
fn a_named_pipe_cannot_be_vouched_for() {
    let root = TempDir::new().unwrap();
    let path = root.path().join(".env");
    rustix::fs::mkfifoat(rustix::fs::CWD, &path, rustix::fs::Mode::RUSR).unwrap();
    let list = WatchList { paths: vec![Watched { label: ".env".into(), path, deep: false }], code: Vec::new() };
    assert_eq!(Witness::begin(&list).unwrap_err(), Reason::Unwatchable(".env is a named pipe".into()));
}
