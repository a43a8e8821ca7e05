//! `tune --mine`: the proof, a trial of each remedy on top of those that helped, and then the edits.

mod edits;
mod remedies;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use firstout_results::modes::{Launch, RemedyFinding, RemedyTrial, Setup, TuneMine, TuneMineConfig};
use firstout_results::{Artifact, Body, Protocol, RequestRole, Sample, SampleState, Text};
use firstout_targets::{HookRules, Journal, Part, PartKind, Surroundings};

use self::remedies::{Kind, OwnRemedy};
use super::plan::quote_name;
use super::warm_up::Taps;
use super::{Priming, Proof, UserSetup, holding, prove};
use crate::arm::Arm;
use crate::disclosure::quote;
use crate::harness::Harness;
use crate::interrupts::Halt;
use crate::interrupts::Interrupts;
use crate::plans::{require_known, with_remedies};
use crate::sample::{SampleSpec, Script, blank_sample};
use crate::{Bench, BenchError, ResultFolder};

/// Leaves time, within five minutes, for the start and for a launch that is slower than those before it.
const TIME_LIMIT: Duration = Duration::from_secs(280);
/// The launch, and a new thread.
const THREADS: usize = 2;

/// A checked plan for `tune --mine`.
pub struct TuneMinePlan {
    user: Arc<UserSetup>,
    only: Vec<String>,
    protocol: Protocol,
    /// Given for `--apply`.
    journal: Option<Journal>,
    firstout: PathBuf,
}

/// One run of the plan.
struct Tuning<'a, 'h> {
    plan: &'a TuneMinePlan,
    harness: &'a mut Harness<'h>,
    interrupts: &'a Interrupts,
    tune: TuneMine,
    /// Those that helped, whether they are advised or only offered.
    helpful: Vec<OwnRemedy<'a>>,
    deadline: Instant,
    /// What the latest launch of the control took, with its preparation.
    launch_time: Duration,
    /// Learnt in the control's warm-up, and the same for every arm.
    thread_pause: Duration,
}

impl UserSetup {
    pub fn surroundings(&self) -> &Surroundings {
        &self.at
    }

    fn hook_rules(&self) -> &HookRules {
        &self.target.settings.setup.as_ref().expect("a user's set-up was read by these rules").hooks
    }

    /// The servers whose tools were in the first request of a thread, counted from 0.
    fn offered(&self, sample: &Sample, thread: usize) -> Vec<&Part> {
        let request =
            sample.provider_requests.iter().filter(|request| request.role == RequestRole::Measured).nth(thread);
        let found = self.parts().zip(request.into_iter().flat_map(|request| &request.part_bytes));
        found.filter(|(part, bytes)| part.kind == PartKind::Server && **bytes > 0).map(|(part, _)| part).collect()
    }

    fn quoted<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) -> Vec<Text> {
        let secrets: Vec<_> = self.secrets().collect();
        parts.into_iter().map(|part| quote_name(&part.name, &secrets)).collect()
    }
}

impl TuneMinePlan {
    /// With the remedies named in `only`, or with all if there are none. With a `journal` it makes the advised edits.
    pub fn new(
        user: Arc<UserSetup>,
        only: &[String],
        protocol: Protocol,
        journal: Option<Journal>,
    ) -> Result<Self, BenchError> {
        let names: Vec<_> = remedies::all(&user).into_iter().map(|remedy| remedy.declared.name).collect();
        require_known(&user.target, only, &names)?;
        let firstout = std::env::current_exe().map_err(BenchError::harness("find firstout itself"))?;
        Ok(Self { user, only: only.into(), protocol, journal, firstout })
    }

    /// None if there is nothing to launch.
    pub fn announcement(&self) -> Option<String> {
        (self.most_launches() > 1).then(|| self.user.announcement(self.most_launches() + 1))
    }

    /// The control's warm-up, and for each trial its own and its rounds. That of the shim may be repeated once.
    fn most_launches(&self) -> usize {
        let fitting = self.remedies().into_iter().filter(|remedy| remedy.declared.skipped.is_none());
        let trials: usize = fitting.map(|remedy| if matches!(remedy.kind, Kind::Shim) { 2 } else { 1 }).sum();
        1 + trials * (1 + 2 * RemedyTrial::MAX_ROUNDS)
    }

    fn remedies(&self) -> Vec<OwnRemedy<'_>> {
        let is_wanted = |remedy: &OwnRemedy<'_>| {
            self.only.contains(&remedy.declared.name) || (self.only.is_empty() && remedy.is_worth_a_mention())
        };
        remedies::all(&self.user).into_iter().filter(is_wanted).collect()
    }

    /// A hook's owner knows whether a prompt may go out before it has run, and firstout does not.
    fn may_advise(&self, remedy: &OwnRemedy<'_>) -> bool {
        match remedy.kind {
            Kind::Shim | Kind::Launch(_) => true,
            Kind::BackgroundHooks => self.only.contains(&remedy.declared.name),
            Kind::NoStartHooks => false,
        }
    }

    fn config(&self) -> TuneMineConfig {
        TuneMineConfig {
            argument: Some(self.user.argument.clone()),
            protocol: holding(&self.protocol),
            variant: self.user.resolved.variant.clone(),
            registry_id: self.user.target.settings.registry_id.as_deref().map(quote),
            remedies: self.remedies().into_iter().map(|remedy| remedy.declared).collect(),
            hook_advice: self.user.hook_rules().advice.as_deref().map(quote),
        }
    }
}

impl<'a> Tuning<'a, '_> {
    fn run(&mut self) -> Result<(), Halt> {
        self.save()?;
        if self.plan.most_launches() > 1 {
            self.harness.expect(self.plan.most_launches() + 1, Some(TIME_LIMIT));
            let (sample, proof) = prove(self.harness, &self.plan.user, &self.plan.protocol)?;
            self.tune.proof = Some(sample);
            self.save()?;
            if let Some(proof) = proof {
                self.try_remedies(&proof)?;
            }
        }
        if self.tune.control_failure().is_none() {
            self.interrupts.check()?;
            self.tune.edits = Some(edits::conclude(self.plan, &self.helpful)?);
        }
        Ok(self.save()?)
    }

    fn try_remedies(&mut self, proof: &Proof) -> Result<(), Halt> {
        let (user, began) = (&self.plan.user, Instant::now());
        let (mut control, _, warm_ups) = self.warmed_arm(proof, &[])?;
        self.launch_time = began.elapsed();
        self.tune.warmup_runs = warm_ups;
        for (index, mut remedy) in self.plan.remedies().into_iter().enumerate() {
            let can_try = |part: &Part| user.can_change(part, proof.can_mount);
            remedy.keep_parts(can_try, "this kernel refuses the private mount that trying a project's settings takes");
            // A warm-up and two rounds. A remedy that helps makes them shorter, which leaves time for the third.
            if remedy.declared.skipped.is_none() && !self.has_time_for(5) {
                remedy.declared.skipped = Some("the five minutes were up. Try it alone with --only".into());
            }
            self.tune.config.remedies[index] = remedy.declared.clone();
            if remedy.declared.skipped.is_none() && self.tune.control_failure().is_none() {
                self.try_remedy(proof, &mut control, remedy)?;
            }
        }
        Ok(())
    }

    /// If the remedy is advised, its arm becomes the `control` of the next.
    fn try_remedy(&mut self, proof: &Proof, control: &mut Arm, mut remedy: OwnRemedy<'a>) -> Result<(), Halt> {
        let mut spent = self.take_trial(proof, control, &remedy)?;
        // One server that does not work behind the shim is no reason to keep the others from it.
        if matches!(remedy.kind, Kind::Shim) && self.trial().finding == RemedyFinding::FewerTools {
            let lost: Vec<_> = self.trial().lost_tools().into_iter().map(|name| name.whole().to_owned()).collect();
            let left_out = remedy.parts.extract_if(.., |part| lost.contains(&part.name)).count();
            if left_out > 0 && !remedy.parts.is_empty() && self.has_time_for(5) {
                spent = self.take_trial(proof, control, &remedy)?;
            }
        }
        if self.trial().is_advised() {
            std::mem::swap(control, &mut spent);
        }
        if self.trial().helps() {
            self.helpful.push(remedy);
        }
        if !self.harness.is_tainted {
            spent.remove_home().map_err(BenchError::harness("remove a home"))?;
        }
        Ok(())
    }

    /// Returns the arm with the remedy.
    fn take_trial(&mut self, proof: &Proof, control: &mut Arm, remedy: &OwnRemedy<'a>) -> Result<Arm, Halt> {
        let advised: Vec<_> = self.helpful.iter().filter(|it| self.plan.may_advise(it)).cloned().collect();
        let remedies = [&advised[..], std::slice::from_ref(remedy)].concat();
        let (mut candidate, setup, warmup_runs) = self.warmed_arm(proof, &remedies)?;
        self.tune.trials.push(RemedyTrial {
            remedy: remedy.declared.name.clone(),
            parts: self.plan.user.quoted(remedy.parts.iter().copied()),
            may_be_advised: self.plan.may_advise(remedy),
            setup: matches!(remedy.kind, Kind::Launch(_)).then_some(setup),
            warmup_runs,
            ..RemedyTrial::default()
        });
        self.trial().summarize();
        while self.trial().finding == RemedyFinding::Unfinished && self.has_time_for(2) {
            // The arms take turns at going first, so that a drift of the host favours neither.
            let round = self.trial().rounds() + 1;
            for has_remedy in [round.is_multiple_of(2), !round.is_multiple_of(2)] {
                if self.trial().finding == RemedyFinding::Failed {
                    break;
                } else if has_remedy {
                    let launch = self.launch(&mut candidate, &remedies, round)?;
                    self.trial().with.push(launch);
                } else {
                    let began = Instant::now();
                    let launch = self.launch(control, &advised, round)?;
                    self.launch_time = began.elapsed();
                    self.trial().without.push(launch);
                }
                self.trial().summarize();
                self.save()?;
            }
        }
        Ok(candidate)
    }

    /// The user's set-up with `remedies`, after the launches that fill its caches, and how a user starts it so.
    fn warmed_arm(&mut self, proof: &Proof, remedies: &[OwnRemedy<'_>]) -> Result<(Arm, Setup, Vec<Sample>), Halt> {
        let user = &self.plan.user;
        let of_launch =
            remedies.iter().filter_map(|it| if let Kind::Launch(remedy) = &it.kind { Some(remedy) } else { None });
        let of_launch: Vec<_> = of_launch.collect();
        let (mut target, setup) = with_remedies(&user.target, &user.resolved, &of_launch)?;
        let (blank, mut runs) = (self.blank(remedies, false, 1), Vec::new());
        if of_launch.iter().any(|remedy| remedy.compile_cache) {
            // Node writes its cache when it exits in good order, which the user's set-up is never let to do.
            target = self.harness.with_cache(&target);
            let protocol = self.plan.protocol.clone().starting_from(SampleState::FirstLaunch);
            let mut empty =
                self.harness.arm(SampleSpec::new(target.clone(), &protocol, Script::Turns { sessions: 1 }))?;
            runs.push(self.harness.take_probed(&mut empty, &blank, &mut ())?);
        }
        let rewrites = remedies::rewrites(user, remedies, &self.plan.firstout).map_err(BenchError::from)?;
        if remedies.is_empty() {
            let (mut taps, tapped) = Taps::place(user, self.harness.new_path(), proof.can_mount)?;
            let mut arm = proof.arm(self.harness, target, tapped, 1)?;
            runs.push(self.harness.take_probed(&mut arm, &blank, &mut taps)?);
            self.thread_pause = taps.last_listed;
            arm.spec.own.as_mut().expect("this arm is of the user's set-up").rewrites = rewrites;
            return Ok((self.for_two_threads(arm), setup, runs));
        }
        let mut arm = proof.arm(self.harness, target, rewrites, 1)?;
        let added = remedies.iter().flat_map(|remedy| &remedy.parts).filter(|part| part.kind == PartKind::Server);
        let mut priming = Priming::new(user.parts().filter(|part| part.is_behind_shim()).count() + added.count());
        if runs.iter().all(Sample::is_valid) {
            runs.push(self.harness.take_probed(&mut arm, &blank, &mut priming)?);
        }
        Ok((self.for_two_threads(arm), setup, runs))
    }

    fn for_two_threads(&self, mut arm: Arm) -> Arm {
        (arm.spec.script, arm.spec.thread_pause) = (Script::Held { sessions: THREADS }, self.thread_pause);
        arm
    }

    fn launch(&mut self, arm: &mut Arm, remedies: &[OwnRemedy<'_>], round: usize) -> Result<Launch, Halt> {
        let (user, blank) = (&self.plan.user, self.blank(remedies, true, round));
        let sample = self.harness.take_probed(arm, &blank, &mut ())?;
        Ok(Launch {
            offered: (0..THREADS).map(|thread| user.quoted(user.offered(&sample, thread))).collect(),
            run: sample,
        })
    }

    fn blank(&self, remedies: &[OwnRemedy<'_>], measured: bool, index: usize) -> Sample {
        let names: Vec<_> = remedies.iter().map(|remedy| remedy.declared.name.as_str()).collect();
        let variant = if names.is_empty() { "your set-up".into() } else { format!("with {}", names.join(" + ")) };
        Sample { variant, ..blank_sample(&self.plan.user.resolved, measured, index) }
    }

    fn has_time_for(&self, launches: u32) -> bool {
        Instant::now() + self.launch_time * launches < self.deadline
    }

    fn trial(&mut self) -> &mut RemedyTrial {
        self.tune.trials.last_mut().expect("a trial has begun")
    }

    fn save(&mut self) -> Result<(), BenchError> {
        self.harness.recorder.save(Body::TuneMine(self.tune.clone()))
    }
}

impl Bench {
    pub fn tune_mine(&self, plan: &TuneMinePlan, folder: &ResultFolder) -> Result<Artifact, BenchError> {
        let deadline = Instant::now() + TIME_LIMIT;
        plan.user.check_network(self.network)?;
        self.run(folder.into(), |harness| {
            harness.recorder.credentials.add(plan.user.secrets());
            let (tune, interrupts) = (TuneMine::new(plan.config()), &self.interrupts);
            Tuning {
                plan,
                harness,
                interrupts,
                tune,
                helpful: Vec::new(),
                deadline,
                launch_time: Duration::ZERO,
                thread_pause: Duration::ZERO,
            }
            .run()
        })
    }
}
