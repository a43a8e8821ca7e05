//! A session's approval mode and model. Agents offer each through a method of its own, or as a config option.

use serde_json::{Map, Value, json};

use super::json::fields;
use super::{Bridge, Caller, answer};
use crate::error::{ApiError, Result};
use crate::events::{Origin, Waiting};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Setting {
    Mode,
    Model,
}

/// ACP's names for one setting.
struct Names {
    category: &'static str,
    section: &'static str,
    current: &'static str,
    method: &'static str,
    parameter: &'static str,
    ability: &'static str,
}

impl Setting {
    fn names(self) -> &'static Names {
        match self {
            Self::Mode => &Names {
                category: "mode",
                section: "modes",
                current: "currentModeId",
                method: "session/set_mode",
                parameter: "modeId",
                ability: "approval modes",
            },
            Self::Model => &Names {
                category: "model",
                section: "models",
                current: "currentModelId",
                method: "session/set_model",
                parameter: "modelId",
                ability: "choosing a model",
            },
        }
    }
}

/// What the agent said of a session when it opened it, kept current.
pub(super) struct SessionSettings(Value);

impl SessionSettings {
    pub(super) fn new(result: Value) -> Self {
        let mut state = if let Value::Object(state) = result { state } else { Map::new() };
        state.shift_remove("sessionId");
        Self(state.into())
    }

    pub(super) fn to_json(&self) -> Value {
        self.0.clone()
    }

    pub(super) fn offers(&self, setting: Setting) -> bool {
        self.section(setting).is_some() || self.option(setting).is_some()
    }

    pub(super) fn current(&self, setting: Setting) -> Value {
        let own = self.section(setting).map(|section| &section[setting.names().current]);
        own.or(self.option(setting).map(|option| &option["currentValue"])).cloned().unwrap_or_default()
    }

    /// Records a new value in both of the places that may show it.
    pub(super) fn note(&mut self, setting: Setting, value: &Value) {
        if !value.is_string() {
            return;
        }
        self.note_in_section(setting, value.clone());
        let options = self.0.get_mut("configOptions").and_then(Value::as_array_mut);
        if let Some(option) = options.into_iter().flatten().find(|option| is_option_for(setting, option)) {
            option["currentValue"] = value.clone();
        }
    }

    /// Takes the `configOptions` of an update or a result, if it has them.
    pub(super) fn note_options(&mut self, source: &Value) {
        if !source["configOptions"].is_array() {
            return;
        }
        let value = |settings: &Self, setting| settings.option(setting).map(|option| option["currentValue"].clone());
        let before = [Setting::Mode, Setting::Model].map(|setting| (setting, value(self, setting)));
        self.0["configOptions"] = source["configOptions"].clone();
        for (setting, before) in before {
            if let Some(now) = value(self, setting).filter(|now| Some(now) != before.as_ref()) {
                self.note_in_section(setting, now);
            }
        }
    }

    fn note_in_section(&mut self, setting: Setting, value: Value) {
        if self.section(setting).is_some() {
            self.0[setting.names().section][setting.names().current] = value;
        }
    }

    fn section(&self, setting: Setting) -> Option<&Value> {
        Some(&self.0[setting.names().section]).filter(|section| section.is_object())
    }

    fn option(&self, setting: Setting) -> Option<&Value> {
        items(&self.0["configOptions"]).find(|option| is_option_for(setting, option))
    }

    fn modes(&self) -> Vec<Value> {
        if let Some(modes) = self.section(Setting::Mode) {
            return items(&modes["availableModes"]).map(|mode| mode["id"].clone()).collect();
        }
        self.option(Setting::Mode).into_iter().flat_map(choices).cloned().collect()
    }

    /// Whether `value` is set through the setting's own method although it has a config option too.
    fn needs_own_method(&self, setting: Setting, option: &Value, value: &str) -> bool {
        let Some(section) = self.section(setting) else { return false };
        // ACP has dropped `session/set_model`. It remains the way to an id that only the agent's `models` has.
        let mut models = items(&section["availableModels"]).map(|model| &model["modelId"]);
        setting == Setting::Mode || (models.any(|id| id == value) && !choices(option).any(|id| id == value))
    }

    /// The method and parameters that change `setting`.
    fn request(&self, session: &str, setting: Setting, value: &str) -> Result<(&'static str, Value)> {
        let names = setting.names();
        let request = match self.option(setting) {
            Some(option) if !self.needs_own_method(setting, option, value) => {
                ("session/set_config_option", json!({"sessionId": session, "configId": option["id"], "value": value}))
            }
            _ if self.offers(setting) => (names.method, json!({"sessionId": session, names.parameter: value})),
            _ => return Err(ApiError::unsupported(names.ability)),
        };
        if setting == Setting::Mode && !self.modes().contains(&value.into()) {
            let message = format!("The agent has no approval mode \"{value}\"");
            return Err(ApiError::bad_request("invalid_approval_mode", message).with("allowed", self.modes()));
        }
        Ok(request)
    }
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// The values of a config option, whose choices are values or groups of values.
fn choices(option: &Value) -> impl Iterator<Item = &Value> {
    let choices = items(&option["options"]).flat_map(|choice| items(&choice["options"]).chain([choice]));
    choices.filter_map(|choice| choice.get("value"))
}

fn is_option_for(setting: Setting, option: &Value) -> bool {
    option.get("category").filter(|category| !category.is_null()).unwrap_or(&option["id"]) == setting.names().category
}

impl Bridge {
    /// Changes a setting in the agent, tells the session's readers, and returns the route's answer.
    pub(crate) async fn set(&self, caller: &Caller, setting: Setting, value: String) -> Result<Value> {
        let (id, origin) = (caller.session.clone(), Origin::new(None, caller.client.as_deref()));
        // A refusal is an event that the agent has no part in, so pausing the agent does not bound it.
        self.events.make_room(|| Waiting::Others).await;
        let replied = {
            let mut state = self.state();
            let session = state.session(caller)?;
            let previous = session.settings.current(setting);
            let request = session.settings.request(&id, setting, &value);
            let (method, params) = request.inspect_err(|error| session.refuse(setting, &origin, &value, error))?;
            state.ask(method, params, move |state, outcome| {
                let session = state.sessions.get_mut(&id);
                let Some(session) = session else { return outcome.and(Err(ApiError::no_session(&id))) };
                let result = fields(outcome.inspect_err(|error| session.refuse(setting, &origin, &value, error))?);
                session.settings.note(setting, &value.as_str().into());
                session.settings.note_options(&result);
                Ok(match setting {
                    Setting::Mode => {
                        let data = json!({"previous": previous, "next": value, "persisted": false});
                        session.announce("approval_mode_changed", &origin, data);
                        json!({"sessionId": id, "mode": value, "previous": previous, "persisted": false})
                    }
                    Setting::Model => {
                        session.announce("model_switched", &origin, json!({"modelId": value}));
                        if result.is_object() { result } else { json!({}) }
                    }
                })
            })
        };
        answer(replied).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_option_stands_in_for_a_missing_method() {
        let choices = json!([{"value": "ask"}, {"group": "g", "options": [{"value": "plan"}]}]);
        let option = json!({"id": "m1", "category": "mode", "currentValue": "ask", "options": choices});
        let mut settings = SessionSettings::new(json!({"sessionId": "s", "modes": null, "configOptions": [option]}));
        let expected = json!({"sessionId": "s", "configId": "m1", "value": "plan"});
        assert_eq!(settings.request("s", Setting::Mode, "plan").unwrap(), ("session/set_config_option", expected));
        assert_eq!(settings.request("s", Setting::Mode, "yolo").unwrap_err().field("allowed"), &json!(["ask", "plan"]));
        assert_eq!(settings.request("s", Setting::Model, "m").unwrap_err().field("code"), "agent_unsupported");
        settings.note(Setting::Mode, &"plan".into());
        assert_eq!(settings.current(Setting::Mode), "plan");
    }

    #[test]
    fn a_changed_option_shows_in_its_section() {
        let options = |mode| json!([{"id": "mode", "currentValue": mode}]);
        let mut settings =
            SessionSettings::new(json!({"modes": {"currentModeId": "a"}, "configOptions": options("a")}));
        settings.note_options(&json!({"configOptions": options("b")}));
        assert_eq!(settings.current(Setting::Mode), "b");
    }
}
