use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};

use tempfile::TempDir;

use super::*;

/// A spare has read `config` and `linked`, which leads to `dotfiles/real`. It has mapped `library`, probed `marker`,
/// listed `skills`, and missed `absent/deep/file`.
struct Scene {
    root: TempDir,
    watch: FileWatch,
}

impl Scene {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        for name in ["config", "library", "marker", "skills/a.md", "dotfiles/real", "dotfiles/other"] {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, "one").unwrap();
            // Before Linux 6.13, an edit within the same tick of the clock would leave the times as they are.
            File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        symlink("skills/../dotfiles/real", root.path().join("linked")).unwrap();
        let context = || Context { environment: [].into(), directory: root.path().into() };
        let mut watch = FileWatch::new(context());
        watch.ignored.add(["skills/*.lock"], &context()).unwrap();
        let mut scene = Self { root, watch };
        scene.touch("config", Interest::Content);
        scene.touch("linked", Interest::Content);
        scene.touch("library", Interest::Mapped);
        scene.touch("marker", Interest::Presence);
        assert_eq!(scene.touch("absent/deep/file", Interest::Content), None);
        let skills = scene.touch("skills", Interest::Presence).unwrap();
        scene.watch.list(skills);
        scene
    }

    fn touch(&mut self, name: &str, interest: Interest) -> Option<NodeId> {
        self.watch.touch(&self.path(name), true, interest)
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

    fn write_as_spare(&mut self, name: &str, text: &str) {
        let file = self.touch(name, Interest::Content).unwrap();
        self.watch.begin_own_change(file, false);
        self.write(name, text);
        self.watch.end_own_change(file, false, true);
    }
}

fn verdict(change: impl FnOnce(&mut Scene)) -> Result<(), Reason> {
    let mut scene = Scene::new();
    change(&mut scene);
    scene.watch.confirm_unchanged()
}

#[track_caller]
fn assert_stale(name: &str, change: impl FnOnce(&mut Scene)) {
    assert_eq!(verdict(change), Err(Reason::ChangedFile(format!("./{name}"))));
}

#[test]
fn what_the_spare_does_not_know_does_not_count() {
    for name in ["other", "marker", "dotfiles/other", "skills/a.md", "skills/a.lock"] {
        assert_eq!(verdict(|scene| scene.write(name, "other")), Ok(()), "{name}");
    }
}

#[test]
fn edits_new_files_and_removals_count() {
    assert_stale("config", |scene| scene.write("config", "two"));
    assert_stale("marker", |scene| scene.remove("marker"));
    assert_stale("config", |scene| {
        fs::set_permissions(scene.path("config"), fs::Permissions::from_mode(0o600)).unwrap();
    });
    assert_stale("skills/b.md", |scene| scene.write("skills/b.md", ""));
    assert_stale("skills/a.md", |scene| scene.remove("skills/a.md"));
    assert_stale("dotfiles/real", |scene| scene.write("dotfiles/real", "two"));
    assert_stale("absent", |scene| fs::create_dir(scene.path("absent")).unwrap());
    assert_stale("linked", |scene| {
        scene.remove("linked");
        symlink("dotfiles/other", scene.path("linked")).unwrap();
    });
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
    assert_stale("dotfiles/real", |scene| {
        fs::hard_link(scene.path("dotfiles/real"), scene.path("elsewhere")).unwrap();
        scene.write("elsewhere", "other");
    });
}

#[test]
fn a_change_that_was_undone_counts_if_the_spare_met_it() {
    let passing = |scene: &mut Scene, is_met: bool| {
        scene.write("config", "two");
        if is_met {
            scene.touch("config", Interest::Content);
        }
        scene.write("config", "one");
    };
    assert_eq!(verdict(|scene| passing(scene, false)), Ok(()));
    assert_stale("config", |scene| passing(scene, true));
    assert_stale("skills/b.md", |scene| {
        scene.write("skills/b.md", "brief");
        scene.touch("skills", Interest::Presence);
        scene.remove("skills/b.md");
    });
}

#[test]
fn a_file_that_came_after_the_listing_counts_though_the_spare_then_found_it() {
    assert_stale("skills/b.md", |scene| {
        scene.write("skills/b.md", "late");
        scene.touch("skills/b.md", Interest::Content);
    });
}

#[test]
fn a_rewrite_with_the_same_content_counts_only_for_a_mapped_file() {
    let replace = |scene: &mut Scene, name: &str| {
        scene.write("new", "one");
        scene.rename("new", name);
    };
    assert_eq!(verdict(|scene| scene.write("config", "one")), Ok(()));
    assert_eq!(verdict(|scene| replace(scene, "config")), Ok(()));
    assert_stale("library", |scene| replace(scene, "library"));
}

#[test]
fn the_spares_own_writes_do_not_count_and_hide_no_other() {
    assert_eq!(
        verdict(|scene| ["config", "skills/own"].into_iter().for_each(|it| scene.write_as_spare(it, "x"))),
        Ok(())
    );
    assert_stale("config", |scene| {
        scene.write("config", "two");
        scene.write_as_spare("config", "tidied");
    });
    assert_stale("config", |scene| {
        scene.write_as_spare("config", "tidied");
        scene.write("config", "one");
    });
    assert_stale("skills/own", |scene| {
        scene.write_as_spare("skills/own", "x");
        scene.remove("skills/own");
    });
}

#[test]
fn a_half_written_file_gets_time_before_the_spare_is_given_up() {
    let (mut scene, start) = (Scene::new(), Instant::now());
    scene.write("config", "");
    assert_eq!(scene.watch.poll(start), Ok(()));
    assert_eq!(scene.watch.poll(start + REWRITE_TIME), Err(Reason::ChangedFile("./config".into())));
}

#[test]
fn a_loop_of_links_ends() {
    let mut scene = Scene::new();
    symlink("loop", scene.path("loop")).unwrap();
    symlink("..", scene.path("dotfiles/up")).unwrap();
    assert_eq!(scene.touch("loop/file", Interest::Content), None);
    scene.watch.add_whole(&scene.path("dotfiles"));
    assert_eq!(scene.watch.confirm_unchanged(), Ok(()));
}
