//! The remedies that fit a user's set-up, in the order in which they are tried.

use std::path::Path;

use firstout_results::Text;
use firstout_results::modes::{DeclaredRemedy, TuneMine};
use firstout_targets::{Edit, Part, PartKind, Remedy, Rewrite, SetupError};

use crate::disclosure::quote;
use crate::mine::UserSetup;
use crate::plans::declare;

const MCP_PRICE: &str = "After a change at a server's far end, the first moments of one thread may have its old list \
                         of tools. A tool that is called at once waits for its server. The first launch in each \
                         project gains nothing.";
const BACKGROUND_PRICE: &str = "The first prompt goes out before these hooks have finished, and without what they \
                                print or set up. Whether that matters depends on the hook, so it is your choice.";
const NO_HOOKS_PRICE: &str = "The hooks' work is not done, so firstout never makes this edit.";
const NO_SPARE: &str = "a spare outlives the launch that leaves it. `tune` without --mine measures it";

#[derive(Clone)]
pub(super) struct OwnRemedy<'a> {
    pub(super) declared: DeclaredRemedy,
    pub(super) kind: Kind,
    /// The servers or hooks that it changes.
    pub(super) parts: Vec<&'a Part>,
}

#[derive(Clone)]
pub(super) enum Kind {
    Shim,
    BackgroundHooks,
    NoStartHooks,
    /// A change to how the agent is started.
    Launch(Remedy),
}

pub(super) fn all(user: &UserSetup) -> Vec<OwnRemedy<'_>> {
    let rules = user.hook_rules();
    let servers = user.parts().filter(|part| !part.is_behind_shim() && user.setup.prefix(part, &[]).is_some());
    let hooks = user.parts().filter(|part| part.kind == PartKind::Hook && !user.setup.is_in_background(part, rules));
    let (movable, fixed): (Vec<_>, Vec<_>) =
        hooks.partition(|part| !part.approved_by_content && !user.setup.background(part, rules).is_empty());
    let no_server = if user.parts().any(Part::is_behind_shim) {
        "your servers are behind `firstout mcp` already"
    } else {
        "your settings start no MCP server on standard input and output"
    };
    let mut shim = OwnRemedy::of_parts(TuneMine::MCP, Kind::Shim, MCP_PRICE, servers.collect(), no_server);
    shim.keep_parts(|part| !part.approved_by_content, "the agent drops a project's server whose command was edited");
    let mut remedies = vec![
        shim,
        OwnRemedy::of_parts(
            TuneMine::BACKGROUND_HOOKS,
            Kind::BackgroundHooks,
            BACKGROUND_PRICE,
            movable,
            "no hook can be moved",
        ),
        OwnRemedy::of_parts(
            TuneMine::NO_START_HOOKS,
            Kind::NoStartHooks,
            NO_HOOKS_PRICE,
            fixed,
            "there is no such hook",
        ),
    ];
    for (name, remedy) in user.target.settings.remedies().into_iter().filter(|(_, remedy)| !remedy.makes_session) {
        let mut declared = declare(&user.target, &name, &remedy);
        if remedy.uses_spare {
            declared.skipped = Some(NO_SPARE.into());
        }
        remedies.push(OwnRemedy { declared, kind: Kind::Launch(remedy), parts: Vec::new() });
    }
    remedies
}

impl<'a> OwnRemedy<'a> {
    fn of_parts(name: &str, kind: Kind, price: &'static str, parts: Vec<&'a Part>, if_none: &'static str) -> Self {
        let skipped = parts.is_empty().then(|| if_none.into());
        Self {
            declared: DeclaredRemedy { name: name.into(), price: price.into(), uses_spare: false, skipped },
            kind,
            parts,
        }
    }

    /// It is skipped for `reason` if that takes its last part.
    pub(super) fn keep_parts(&mut self, keep: impl Fn(&Part) -> bool, reason: &'static str) {
        if self.parts.extract_if(.., |part| !keep(part)).count() > 0 && self.parts.is_empty() {
            self.declared.skipped = Some(reason.into());
        }
    }

    /// A user who has no such hook need not hear of it.
    pub(super) fn is_worth_a_mention(&self) -> bool {
        !self.parts.is_empty() || matches!(self.kind, Kind::Shim | Kind::Launch(_))
    }

    pub(super) fn edits(&self, user: &UserSetup, firstout: &Path) -> Vec<Edit> {
        let prefix = [firstout.to_string_lossy().into(), "mcp".into(), "--".into()];
        let edits = |part: &&Part| match self.kind {
            Kind::Shim => user.setup.prefix(part, &prefix).into_iter().collect(),
            Kind::BackgroundHooks => user.setup.background(part, user.hook_rules()),
            Kind::NoStartHooks | Kind::Launch(_) => Vec::new(),
        };
        self.parts.iter().flat_map(edits).collect()
    }

    /// What its edits do to the parts named `names`.
    pub(super) fn describe(&self, user: &UserSetup, firstout: &Path, names: Text) -> Text {
        if matches!(self.kind, Kind::Shim) {
            let program = Text::harmless(firstout.display());
            firstout_results::text!("`{} mcp --` goes before the command of {}.", program, names)
        } else {
            let switch = quote(user.hook_rules().background.as_deref().unwrap_or_default());
            firstout_results::text!("`{}` becomes true for {}.", switch, names)
        }
    }
}

/// The user's settings with all of `remedies`.
pub(super) fn rewrites(
    user: &UserSetup,
    remedies: &[OwnRemedy<'_>],
    firstout: &Path,
) -> Result<Vec<Rewrite>, SetupError> {
    let edits: Vec<_> = remedies.iter().flat_map(|remedy| remedy.edits(user, firstout)).collect();
    let left_out = remedies.iter().filter(|remedy| matches!(remedy.kind, Kind::NoStartHooks));
    user.setup.rewritten(&edits, &left_out.flat_map(|remedy| remedy.parts.clone()).collect::<Vec<_>>())
}
