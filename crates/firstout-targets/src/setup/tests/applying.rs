use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use super::*;

const SETTINGS: &str = r#"{
  // mine
  "mcpServers": {
    "files": {
      "command": "npx",
      "args": [
        "-y", // no questions
        "files"
      ]
    },
    "git": {
      "command": "git-server"
    }
  },
  "hooks": {"SessionStart": [{"hooks": [{"command": "greet"}]}], "UserPromptSubmit": [{"hooks": [{"command": "guard"}]}]}
}
"#;

const TUNED: &str = r#"{
  // mine
  "mcpServers": {
    "files": {
      "command": "/bin/firstout",
      "args": [
        "mcp",
        "--",
        "npx",
        "-y", // no questions
        "files"
      ]
    },
    "git": {
      "command": "/bin/firstout",
      "args": ["mcp", "--", "git-server"]
    }
  },
  "hooks": {"SessionStart": [{"hooks": [{"command": "greet", "async": true}]}], "UserPromptSubmit": [{"hooks": [{"command": "guard"}]}]}
}
"#;

fn git(folder: &Path, line: &str) {
    assert!(Command::new("git").args(line.split(' ')).current_dir(folder).output().unwrap().status.success());
}

#[test]
fn a_link_and_a_mode_survive_and_no_other_file_stays() {
    let user = User::of("qwen");
    let (real, link) = (user.put("dotfiles/qwen.json", SETTINGS), user.at.home.join(".qwen/settings.json"));
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(link.parent().unwrap()).unwrap();
    symlink("../dotfiles/qwen.json", &link).unwrap();
    let check = |text| {
        assert_eq!(read(&real), text);
        assert!(link.is_symlink());
        assert_eq!(real.metadata().unwrap().permissions().mode() & 0o7777, 0o640);
        assert_eq!(fs::read_dir(real.parent().unwrap()).unwrap().count(), 1);
    };
    user.apply();
    check(TUNED);
    assert!(user.edits(&user.setup()).is_empty());
    assert!(user.undo().is_empty());
    check(SETTINGS);
    assert!(user.journal().undo().unwrap().is_empty());
}

#[test]
fn undo_keeps_what_was_changed_since_and_a_prefix_of_the_users_own() {
    let user = User::of("qwen");
    let file = user.put(".qwen/settings.json", SETTINGS);
    user.apply();
    let later = |text: &str| {
        let own = r#""mcpServers": {"own": {"command": "firstout", "args": ["mcp", "--", "own"]},"#;
        let hook = r#""SessionStart": [{"hooks": [{"command": "new", "async": true}]}, "#;
        let text = text.replace("\"mcpServers\": {", own).replace("\"SessionStart\": [", hook);
        text.replace("\"git\"", "\"renamed\"").replace("\"npx\"", "\"bunx\"")
    };
    fs::write(&file, later(TUNED).replace("\"mcp\",\n", "\"mcp\", \"--lazy\",\n")).unwrap();
    assert!(user.undo().is_empty());
    assert_eq!(read(&file), later(SETTINGS));
}

#[test]
fn undo_names_edits_that_are_gone_and_keeps_those_of_a_broken_file_for_later() {
    let user = User::of("qwen");
    let file = user.put(".qwen/settings.json", SETTINGS);
    user.apply();
    fs::write(&file, "{ half").unwrap();
    assert!(user.journal().undo().unwrap()[0].is_err());
    fs::write(&file, TUNED.replace(", \"async\": true", "")).unwrap();
    assert_eq!(user.undo(), ["greet"]);
    assert_eq!(read(&file), SETTINGS);
}

#[test]
fn a_file_that_changed_meanwhile_is_refused_unless_it_is_the_agents_own_state() {
    for (agent, path, changed, is_refused) in [
        ("qwen", ".qwen/settings.json", "// mine", true),
        ("claude", ".claude.json", "// mine", false),
        ("claude", ".claude.json", "git-server", true),
    ] {
        let user = User::of(agent);
        let file = user.put(path, SETTINGS);
        let (setup, newer) = (user.setup(), SETTINGS.replace(changed, &format!("{changed}2")));
        fs::write(&file, &newer).unwrap();
        let outcome = user.journal().apply(&setup.files[0], &user.edits(&setup));
        assert_eq!(matches!(outcome, Err(SetupError::Changed { .. })), is_refused);
        assert_eq!(read(&file) == newer, is_refused);
        assert!(user.undo().is_empty());
        assert_eq!(read(&file), newer);
    }
}

#[test]
fn files_that_colleagues_share_or_that_cannot_be_replaced_are_protected() {
    let user = User::of("gemini");
    let own = user.put(".gemini/settings.json", "{}");
    user.put("work/.gemini/settings.json", "{}");
    let protections = || user.setup().files.iter().map(|file| file.protection(&user.at)).collect::<Vec<_>>();
    for folder in [own.parent().unwrap(), &user.at.workspace] {
        git(folder, "init");
        assert_eq!(protections(), [None, None]);
        git(folder, "add .");
    }
    assert!(protections()[1].unwrap().contains("git tracks"));
    fs::hard_link(&own, user.at.home.join("second")).unwrap();
    assert!(protections()[0].unwrap().contains("hard link"));
    fs::set_permissions(&own, fs::Permissions::from_mode(0o444)).unwrap();
    assert!(protections()[0].unwrap().contains("read-only"));
}

#[test]
fn the_written_program_names_no_version() {
    let mut user = User::of("gemini");
    let running = user.put("Cellar/firstout/0.1.0/firstout", "code");
    user.at.env.insert("PATH".into(), running.parent().unwrap().display().to_string());
    let copy = LastingProgram::find(&running, &user.at);
    copy.install().unwrap();
    assert_eq!(copy.path, user.at.home.join(".local/share/firstout/bin/firstout"));
    assert_eq!(
        (read(&copy.path).as_str(), copy.path.metadata().unwrap().permissions().mode() & 0o777),
        ("code", 0o755)
    );

    let link = user.put("brew/other", "").with_file_name("firstout");
    symlink(&running, &link).unwrap();
    user.at.env.insert("PATH".into(), link.parent().unwrap().display().to_string());
    assert_eq!(LastingProgram::find(&running, &user.at), LastingProgram { path: link, copy_of: None });
    let built = user.put("checkout/target/release/firstout", "other code");
    assert_eq!(LastingProgram::find(&built, &user.at), LastingProgram { path: copy.path, copy_of: Some(built) });
}
