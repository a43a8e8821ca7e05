//! Which remedies a target has, and how they change its command and variables.

use std::path::PathBuf;

use crate::{Remedy, Settings, Target, Template, WarmRules, packages_behind};

const SPARE_PRICE: &str = "A spare holds memory for up to 30 minutes after each launch. The first launch in a \
                           project gains nothing, nor does one after a change to the agent's files or environment.";

const SESSION_PRICE: &str = "As for warm. Your start hooks and MCP servers also run early, and again for each spare. \
                             A launch that loads an old thread gains nothing.";

impl Settings {
    /// The declared remedies by name, and last those of `firstout warm`.
    pub fn remedies(&self) -> Vec<(String, Remedy)> {
        let mut remedies: Vec<_> = self.remedies.clone().into_iter().collect();
        let Some(rules) = &self.warm else { return remedies };
        remedies.retain(|(name, _)| name != Remedy::WARM && name != Remedy::SESSION);
        let spare = Remedy { price: SPARE_PRICE.into(), uses_spare: true, ..Remedy::default() };
        remedies.push((Remedy::WARM.into(), spare.clone()));
        // Only a preset knows an agent's history and scheduled work.
        if !rules.programs.is_empty() && !rules.lists_unused_sessions && self.authenticate.is_none() {
            remedies
                .push((Remedy::SESSION.into(), Remedy { price: SESSION_PRICE.into(), makes_session: true, ..spare }));
        }
        remedies
    }
}

impl Target {
    /// This target with the commands and variables of `remedies`. The error says why one does not fit it.
    pub fn with_remedies(&self, remedies: &[&Remedy]) -> Result<Self, String> {
        let mut settings = self.settings.clone();
        for remedy in remedies {
            settings.env.extend(remedy.env.iter().map(|(name, value)| (name.clone(), Template::literal(value))));
        }
        if let Some((file, remedy)) = remedies.iter().find_map(|remedy| Some((remedy.skip_to.as_ref()?, remedy))) {
            let entry = self.behind_launcher(file)?;
            match &remedy.skip_variable {
                Some(name) => drop(settings.env.insert(name.clone(), Template::literal(&entry))),
                None => drop(settings.command.splice(..1, words_to_run(entry, &remedy.interpreter)?)),
            }
        }
        if remedies.iter().any(|remedy| remedy.uses_spare) {
            let firstout = std::env::current_exe().map_err(|error| format!("firstout cannot find itself: {error}"))?;
            let mut words = vec![firstout.to_string_lossy().into_owned(), "warm".into()];
            if remedies.iter().any(|remedy| remedy.makes_session) {
                words.push("--session".into());
            }
            words.extend(self.settings.warm.iter().flat_map(WarmRules::options));
            words.push("--".into());
            settings.command.splice(..0, words.iter().map(|word| Template::literal(word)));
        }
        Ok(Self { name: self.name.clone(), settings })
    }

    fn behind_launcher(&self, file: &str) -> Result<String, String> {
        let file = file.replace("${arch}", std::env::consts::ARCH);
        let launcher = self.settings.command[0].as_literal().and_then(|path| PathBuf::from(path).canonicalize().ok());
        let launcher = launcher.unwrap_or_default();
        let found =
            packages_behind(&launcher).into_iter().map(|package| package.folder.join(&file)).find(|it| it.is_file());
        let entry = found.filter(|entry| *entry != launcher).map(|entry| entry.to_string_lossy().into());
        entry.ok_or(format!("the command is no launcher with a {file} behind it"))
    }
}

fn words_to_run(entry: String, interpreter: &[String]) -> Result<Vec<Template>, String> {
    let mut words = interpreter.to_vec();
    if let Some(program) = words.first_mut() {
        *program = which::which(&program).map_err(|_| format!("{program} is not on PATH"))?.to_string_lossy().into();
    }
    words.push(entry);
    Ok(words.iter().map(|word| Template::literal(word)).collect())
}
