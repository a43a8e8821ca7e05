//! What becomes of the edits of the remedies that helped: each is shown, and with `--apply` made where it may be.

use firstout_results::Text;
use firstout_results::modes::{EditState, FileEdit};
use firstout_targets::{Edit, LastingProgram, Revision, SettingsFile};

use super::TuneMinePlan;
use super::remedies::{Kind, OwnRemedy};
use crate::BenchError;
use crate::disclosure::quote;

pub(super) fn conclude(plan: &TuneMinePlan, helpful: &[OwnRemedy<'_>]) -> Result<Vec<FileEdit>, BenchError> {
    let program = LastingProgram::find(&plan.firstout, &plan.user.at);
    let has_shim = helpful.iter().any(|remedy| matches!(remedy.kind, Kind::Shim));
    if plan.journal.is_some() && (has_shim || program.path.exists()) {
        program.install()?;
    }
    let (advised, offered): (Vec<_>, Vec<_>) = helpful.iter().partition(|remedy| plan.may_advise(remedy));
    let mut outcomes = Vec::new();
    for (remedies, state) in [(advised, EditState::Advised), (offered, EditState::Offered)] {
        for file in &plan.user.setup.files {
            outcomes.extend(conclude_file(plan, &program, &remedies, file, state)?);
        }
    }
    Ok(outcomes)
}

/// None if the remedies leave this file as it is.
fn conclude_file(
    plan: &TuneMinePlan,
    program: &LastingProgram,
    remedies: &[&OwnRemedy<'_>],
    file: &SettingsFile,
    mut state: EditState,
) -> Result<Option<FileEdit>, BenchError> {
    let user = &plan.user;
    let (mut edits, mut names, mut sentences) = (Vec::<Edit>::new(), Vec::new(), Vec::new());
    for remedy in remedies {
        let own: Vec<_> = remedy.edits(user, &program.path).into_iter().filter(|edit| edit.path == file.path).collect();
        if !own.is_empty() {
            let parts = remedy.parts.iter().copied().filter(|part| own.iter().any(|edit| edit.name == part.name));
            sentences.push(remedy.describe(user, &program.path, Text::join(user.quoted(parts), ", ")));
            names.push(remedy.declared.name.clone());
            edits.extend(own);
        }
    }
    let Some(after) = user.setup.edited(&edits)?.pop().and_then(|rewrite| rewrite.text) else { return Ok(None) };
    let mut revision = Revision { path: file.path.clone(), before: file.document.text().into(), after };
    let mut reason = file.protection(&user.at).map(Text::from);
    if reason.is_some() {
        state = EditState::Protected;
    } else if let Some(journal) = plan.journal.as_ref().filter(|_| state == EditState::Advised) {
        match journal.apply(file, &edits) {
            Ok(made) => (revision, state) = (made, EditState::Applied),
            Err(error) => (reason, state) = (Some(Text::harmless(error)), EditState::Refused),
        }
    }
    Ok(Some(FileEdit {
        remedies: names,
        file: quote_path(&user.at.short(&file.path)),
        description: Text::join(sentences, " "),
        diff: Text::private(revision.diff()),
        state,
        reason,
    }))
}

/// Below the home or the workspace it is one of the agent's own names. Elsewhere the user chose it.
fn quote_path(short: &str) -> Text {
    if short.starts_with('/') { quote(short) } else { Text::harmless(short) }
}
