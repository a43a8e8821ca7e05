//! The fixed vocabulary of a profile.

/// A stretch of start-up that an agent marks, in the order in which they usually run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Loading the program's main code.
    ModuleImport,
    /// Parsing the command line.
    ArgsParse,
    /// Reading settings.
    SettingsLoad,
    /// Building the configuration from them.
    ConfigConstruction,
    /// Set-up that is not particular to ACP.
    AppInitialization,
    /// Loading the ACP code.
    AcpImport,
    /// Initializing the first configuration; the config phases lie inside it.
    BootstrapConfig,
    /// Setting up the connection.
    TransportSetup,
    /// Answering `initialize`.
    InitializeHandler,
    /// The first refresh of extensions.
    ExtensionsInitial,
    /// Loading hooks.
    Hooks,
    /// Loading skills.
    Skills,
    /// The last refresh of extensions.
    ExtensionsFinal,
    /// Reading instruction files.
    HierarchicalMemory,
    /// Registering tools; the ripgrep probe lies inside it.
    ToolRegistry,
    /// Looking for ripgrep.
    RipgrepProbe,
    /// Warming tools up.
    ToolWarmup,
}

/// One of a profile's 21 durations: a [`Phase`], or a figure derived from the marks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field {
    /// From the start of the process until the collector is active.
    ProcessToProfilerReady,
    /// [`Phase::ModuleImport`].
    ModuleImport,
    /// [`Phase::ArgsParse`].
    ArgsParse,
    /// [`Phase::SettingsLoad`].
    SettingsLoad,
    /// [`Phase::ConfigConstruction`].
    ConfigConstruction,
    /// [`Phase::AppInitialization`].
    AppInitialization,
    /// [`Phase::AcpImport`].
    AcpImport,
    /// [`Phase::BootstrapConfig`].
    BootstrapConfig,
    /// [`Phase::TransportSetup`].
    TransportSetup,
    /// [`Phase::InitializeHandler`].
    InitializeHandler,
    /// The time between the top-level phases, the wait for the request included.
    Unattributed,
    /// [`Phase::ExtensionsInitial`].
    ExtensionsInitial,
    /// [`Phase::Hooks`].
    Hooks,
    /// [`Phase::Skills`].
    Skills,
    /// [`Phase::ExtensionsFinal`].
    ExtensionsFinal,
    /// [`Phase::HierarchicalMemory`].
    HierarchicalMemory,
    /// [`Phase::ToolRegistry`].
    ToolRegistry,
    /// [`Phase::RipgrepProbe`].
    RipgrepProbe,
    /// [`Phase::ToolWarmup`].
    ToolWarmup,
    /// The part of the bootstrap that no config phase covers.
    ConfigOther,
    /// From the start of the process until the response was built.
    ProcessToResponse,
}

/// Where a [`Field`] stands in the JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Group {
    /// Under `phases`. These do not overlap, and add up to the total.
    Phases,
    /// Under `config`. Without the ripgrep probe, these add up to [`Field::BootstrapConfig`].
    Config,
    /// At the top level.
    Total,
}

impl Group {
    pub(crate) fn key(self) -> Option<&'static str> {
        match self {
            Self::Phases => Some("phases"),
            Self::Config => Some("config"),
            Self::Total => None,
        }
    }
}

impl Phase {
    /// Every phase.
    pub const ALL: [Self; 17] = [
        Self::ModuleImport,
        Self::ArgsParse,
        Self::SettingsLoad,
        Self::ConfigConstruction,
        Self::AppInitialization,
        Self::AcpImport,
        Self::BootstrapConfig,
        Self::TransportSetup,
        Self::InitializeHandler,
        Self::ExtensionsInitial,
        Self::Hooks,
        Self::Skills,
        Self::ExtensionsFinal,
        Self::HierarchicalMemory,
        Self::ToolRegistry,
        Self::RipgrepProbe,
        Self::ToolWarmup,
    ];

    /// The duration that this phase fills.
    pub fn field(self) -> Field {
        match self {
            Self::ModuleImport => Field::ModuleImport,
            Self::ArgsParse => Field::ArgsParse,
            Self::SettingsLoad => Field::SettingsLoad,
            Self::ConfigConstruction => Field::ConfigConstruction,
            Self::AppInitialization => Field::AppInitialization,
            Self::AcpImport => Field::AcpImport,
            Self::BootstrapConfig => Field::BootstrapConfig,
            Self::TransportSetup => Field::TransportSetup,
            Self::InitializeHandler => Field::InitializeHandler,
            Self::ExtensionsInitial => Field::ExtensionsInitial,
            Self::Hooks => Field::Hooks,
            Self::Skills => Field::Skills,
            Self::ExtensionsFinal => Field::ExtensionsFinal,
            Self::HierarchicalMemory => Field::HierarchicalMemory,
            Self::ToolRegistry => Field::ToolRegistry,
            Self::RipgrepProbe => Field::RipgrepProbe,
            Self::ToolWarmup => Field::ToolWarmup,
        }
    }
}

impl Field {
    /// Every field, in the order of the JSON.
    pub const ALL: [Self; 21] = [
        Self::ProcessToProfilerReady,
        Self::ModuleImport,
        Self::ArgsParse,
        Self::SettingsLoad,
        Self::ConfigConstruction,
        Self::AppInitialization,
        Self::AcpImport,
        Self::BootstrapConfig,
        Self::TransportSetup,
        Self::InitializeHandler,
        Self::Unattributed,
        Self::ExtensionsInitial,
        Self::Hooks,
        Self::Skills,
        Self::ExtensionsFinal,
        Self::HierarchicalMemory,
        Self::ToolRegistry,
        Self::RipgrepProbe,
        Self::ToolWarmup,
        Self::ConfigOther,
        Self::ProcessToResponse,
    ];

    /// The object that holds it.
    pub fn group(self) -> Group {
        match self {
            Self::ProcessToResponse => Group::Total,
            _ if self as usize <= Self::Unattributed as usize => Group::Phases,
            _ => Group::Config,
        }
    }

    /// The field whose time includes this one's; `None` for the total.
    pub fn parent(self) -> Option<Self> {
        match self.group() {
            Group::Total => None,
            Group::Phases => Some(Self::ProcessToResponse),
            Group::Config if self == Self::RipgrepProbe => Some(Self::ToolRegistry),
            Group::Config => Some(Self::BootstrapConfig),
        }
    }

    /// Its key in the JSON, such as `argsParseMs`.
    pub fn key(self) -> &'static str {
        self.names().0
    }

    /// A few words for a report.
    pub fn label(self) -> &'static str {
        self.names().2
    }

    pub(crate) fn attribute(self) -> &'static str {
        self.names().1
    }

    #[rustfmt::skip]
    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::ProcessToProfilerReady =>
                ("processToProfilerReadyMs", "phase.process_to_profiler_ready_ms", "runtime start"),
            Self::ModuleImport => ("geminiImportMs", "phase.gemini_import_ms", "main module import"),
            Self::ArgsParse => ("argsParseMs", "phase.args_parse_ms", "argument parsing"),
            Self::SettingsLoad => ("settingsLoadMs", "phase.settings_load_ms", "settings load"),
            Self::ConfigConstruction => ("configConstructionMs", "phase.config_construction_ms", "config construction"),
            Self::AppInitialization => ("appInitializationMs", "phase.app_initialization_ms", "app initialization"),
            Self::AcpImport => ("acpImportMs", "phase.acp_import_ms", "ACP module import"),
            Self::BootstrapConfig =>
                ("bootstrapConfigInitializationMs", "phase.bootstrap_config_initialization_ms", "bootstrap config"),
            Self::TransportSetup => ("transportSetupMs", "phase.transport_setup_ms", "transport setup"),
            Self::InitializeHandler => ("initializeHandlerMs", "phase.initialize_handler_ms", "initialize handler"),
            Self::Unattributed => ("unattributedMs", "child.unattributed_ms", "between phases"),
            Self::ExtensionsInitial =>
                ("extensionsInitialMs", "config.extensions_initial_ms", "first extension refresh"),
            Self::Hooks => ("hooksMs", "config.hooks_ms", "hooks"),
            Self::Skills => ("skillsMs", "config.skills_ms", "skills"),
            Self::ExtensionsFinal => ("extensionsFinalMs", "config.extensions_final_ms", "last extension refresh"),
            Self::HierarchicalMemory => ("hierarchicalMemoryMs", "config.hierarchical_memory_ms", "instruction files"),
            Self::ToolRegistry => ("toolRegistryMs", "config.tool_registry_ms", "tool registry"),
            Self::RipgrepProbe => ("ripgrepProbeMs", "config.ripgrep_probe_ms", "ripgrep probe"),
            Self::ToolWarmup => ("toolWarmupMs", "config.tool_warmup_ms", "tool warm-up"),
            Self::ConfigOther => ("otherMs", "config.other_ms", "rest of bootstrap config"),
            Self::ProcessToResponse =>
                ("processToResponseMs", "child.process_to_response_ms", "process start to response"),
        }
    }
}
