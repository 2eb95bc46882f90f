//! The protocol's versions, and its methods under both of their names.

/// A version of A2A that we speak.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Version {
    /// 0.3, which a request without a version means.
    #[serde(rename = "0.3")]
    V03,
    /// 1.0.
    #[serde(rename = "1.0")]
    V1,
}

impl Version {
    /// Reads a version by its major and minor number. `None` if we do not speak it.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.trim().split('.');
        match (numbers.next()?, numbers.next()) {
            ("1", None | Some("0")) => Some(Self::V1),
            ("0", Some("3")) => Some(Self::V03),
            _ => None,
        }
    }

    /// The value of the `A2A-Version` header.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::V03 => "0.3",
            Self::V1 => "1.0",
        }
    }
}

/// An operation of the protocol, in any binding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// Sends a message and answers once.
    Send,
    /// Sends a message and streams its task.
    Stream,
    /// Reads a task.
    GetTask,
    /// Lists tasks. Only 1.0 has it.
    ListTasks,
    /// Cancels a task.
    Cancel,
    /// Streams a task that exists.
    Subscribe,
    /// Adds a webhook to a task.
    CreatePush,
    /// Reads a task's webhook.
    GetPush,
    /// Lists a task's webhooks.
    ListPush,
    /// Removes a task's webhook.
    DeletePush,
    /// Reads the card that shows the caller's own rights.
    ExtendedCard,
}

const NAMES: [(Method, &str, Option<&str>); 11] = [
    (Method::Send, "SendMessage", Some("message/send")),
    (Method::Stream, "SendStreamingMessage", Some("message/stream")),
    (Method::GetTask, "GetTask", Some("tasks/get")),
    (Method::ListTasks, "ListTasks", None),
    (Method::Cancel, "CancelTask", Some("tasks/cancel")),
    (Method::Subscribe, "SubscribeToTask", Some("tasks/resubscribe")),
    (Method::CreatePush, "CreateTaskPushNotificationConfig", Some("tasks/pushNotificationConfig/set")),
    (Method::GetPush, "GetTaskPushNotificationConfig", Some("tasks/pushNotificationConfig/get")),
    (Method::ListPush, "ListTaskPushNotificationConfigs", Some("tasks/pushNotificationConfig/list")),
    (Method::DeletePush, "DeleteTaskPushNotificationConfig", Some("tasks/pushNotificationConfig/delete")),
    (Method::ExtendedCard, "GetExtendedAgentCard", Some("agent/getAuthenticatedExtendedCard")),
];

impl Method {
    /// Reads a JSON-RPC method name. The versions share no name, so it tells the version too.
    pub fn parse(name: &str) -> Option<(Self, Version)> {
        NAMES.iter().find_map(|&(method, new, old)| match name {
            _ if name == new => Some((method, Version::V1)),
            _ if Some(name) == old => Some((method, Version::V03)),
            _ => None,
        })
    }

    /// The JSON-RPC method name, if this version has the method.
    pub fn name(self, version: Version) -> Option<&'static str> {
        let &(_, new, old) = NAMES.iter().find(|row| row.0 == self)?;
        match version {
            Version::V1 => Some(new),
            Version::V03 => old,
        }
    }

    /// Whether the answer is a stream of events.
    pub fn streams(self) -> bool {
        matches!(self, Self::Stream | Self::Subscribe)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_by_major_and_minor() {
        assert_eq!(Version::parse(" 1.0.1"), Some(Version::V1));
        assert_eq!(Version::parse("0.3.0"), Some(Version::V03));
        for other in ["1.1", "0.30", "0", "2.0", "v1", ""] {
            assert_eq!(Version::parse(other), None, "{other}");
        }
    }

    #[test]
    fn a_name_tells_the_method_and_the_version() {
        assert_eq!(Method::parse("tasks/resubscribe"), Some((Method::Subscribe, Version::V03)));
        assert_eq!(Method::parse("ListTasks"), Some((Method::ListTasks, Version::V1)));
        assert_eq!(Method::ListTasks.name(Version::V03), None);
    }
}
