//! Two targets of one real agent, of which the second does more work as it starts.

use std::fs;
use std::path::{Path, PathBuf};

use testkit::real;

use crate::artifact::{number, run};

/// A fixed amount of work in each JavaScript process, which writes down what it took.
const SCRIPT: &str = r#"const before = process.cpuUsage();
let sum = 0;
for (let index = 0, rounds = +process.env.ROUNDS; index < rounds; index++) sum = (sum * 31 + index) | 0;
globalThis.planted = sum;
const { user, system } = process.cpuUsage(before);
require("fs").appendFileSync(process.env.SPENT, `${(user + system) / 1000}\n`);
"#;
const TRIAL_ROUNDS: f64 = 4e6;
const TRIAL_RUNS: usize = 2;

pub(crate) const TARGETS: &str = "old.toml new.toml";

pub(crate) struct Plant {
    folder: PathBuf,
    agent: String,
    rounds_per_percent: f64,
    rounds: f64,
}

impl Plant {
    /// Measures the agent, to learn how much work is 1% of its wait, and plants that.
    pub(crate) fn new(folder: &Path, agent: &str) -> Self {
        fs::write(folder.join("plant.cjs"), SCRIPT).expect("a script");
        let mut plant =
            Self { folder: folder.into(), agent: agent.into(), rounds_per_percent: TRIAL_ROUNDS, rounds: 0.0 };
        plant.resize(1.0);
        let trial = run(folder, real::path(), &format!("measure {TARGETS} --runs {TRIAL_RUNS} --sessions 1"));
        let wait_ms = number(&trial["summary"]["targets"][0]["metrics"]["processToFirstModelOutputMs"]["all"]["mean"]);
        plant.rounds_per_percent *= wait_ms / 100.0 / plant.take_spent_ms(TRIAL_RUNS + 1);
        plant.resize(1.0);
        plant
    }

    pub(crate) fn resize(&mut self, percent: f64) {
        self.rounds = self.rounds_per_percent * percent;
        for (name, variables) in self.arms() {
            let lines: Vec<_> = variables.iter().map(|(name, value)| format!("{name} = '{value}'")).collect();
            // opencode is one compiled program, which loads no script of ours.
            let command =
                if self.agent == "opencode" { "command = ['sh', '-c', 'node -e 0 && exec opencode acp']" } else { "" };
            let target = format!("extends = '{}'\n{command}\n[env]\n{}", self.agent, lines.join("\n"));
            fs::write(self.folder.join(format!("{name}.toml")), target).expect("a target");
        }
    }

    /// The name and variables of each arm.
    pub(crate) fn arms(&self) -> [(&'static str, [(&'static str, String); 3]); 2] {
        let folder = self.folder.display();
        [("old", 0.0), ("new", self.rounds)].map(|(name, rounds)| {
            let preload = ("NODE_OPTIONS", format!("--require={folder}/plant.cjs"));
            (name, [preload, ("ROUNDS", format!("{rounds:09.0}")), ("SPENT", format!("{folder}/{name}.spent"))])
        })
    }

    /// What the work took in a launch, since the last call.
    pub(crate) fn take_spent_ms(&self, launches: usize) -> f64 {
        let [old, new] = ["old.spent", "new.spent"].map(|name| {
            let lines = fs::read_to_string(self.folder.join(name)).expect("the agent runs JavaScript");
            fs::remove_file(self.folder.join(name)).expect("a file of ours");
            lines.lines().map(|line| line.parse::<f64>().expect("a time")).sum::<f64>()
        });
        (new - old) / launches as f64
    }
}
