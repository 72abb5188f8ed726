//! Works out what a question asks. One with a word that no rule accounts for is not understood, as a guess could answer
//! another question than the one that was asked.

use sitrep_model::ChangeKind;

/// What a question can be about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Change,
    Location,
    Database,
    Dependency,
    Traffic,
    /// Who is affected, and how badly.
    Impact,
    /// Whether it still goes on.
    Present,
    Onset,
    NextStep,
    /// What the cause is, or whether a service is.
    Cause,
}

/// The words for each topic, without a final "s". A question on several topics is answered in this order.
const KEYWORDS: [(Topic, &str); 10] = [
    (
        Topic::Change,
        "deploy deployed deploying deployment release released rollout version config configuration flag change changed canary shipped push",
    ),
    (
        Topic::Location,
        "zone az region pod host node instance replica datacenter cluster machine",
    ),
    (
        Topic::Database,
        "database db sql query querie redi postgre postgresql mysql mongodb",
    ),
    (
        Topic::Dependency,
        "dependency dependencie downstream upstream callee provider third party vendor",
    ),
    (
        Topic::Traffic,
        "traffic spike load surge busy volume demand overload overloaded",
    ),
    (
        Topic::Impact,
        "user customer people anyone affected affect affecting impact impacted bad badly severe seriou noticing",
    ),
    (
        Topic::Present,
        "still now currently over recover recovered recovering recovery fixed resolved ongoing status",
    ),
    (Topic::Onset, "when since long start started begin began"),
    (Topic::NextStep, "should next fix mitigate rollback roll"),
    (
        Topic::Cause,
        "why cause caused causing root blame culprit fault responsible guilty innocent wrong broken broke happening happened problem issue source",
    ),
];
const KINDS_OF_CHANGE: [(ChangeKind, &str); 3] = [
    (
        ChangeKind::Deploy,
        "deploy deployed deploying deployment release released version canary",
    ),
    (ChangeKind::Flag, "flag"),
    (ChangeKind::Config, "config configuration"),
];
/// Words that change nothing about what is asked.
const FILLER: &str = "a about actually after again all am an and any anything are at availability back bad be because been being both \
    but by can check could did do doe down due else error explain fail failing failure fine for from get getting go going got had ha have \
    healthy here how i if in incident is it just last latency latest likely look many maybe me might much new no normal not of ok okay on one only or \
    other our out outage please possibly really recent recently related right rule see seeing service single slow slowness so some something \
    starting sure than that the their there these thi those to too trouble u up wa we were what which who with would yet you";

#[derive(Debug, Default, PartialEq)]
pub struct Question {
    pub topics: Vec<Topic>,
    pub services: Vec<String>,
    /// The words with a digit in them, such as a version or a zone.
    pub values: Vec<String>,
    /// The database systems that it names, without a final "s".
    pub systems: Vec<String>,
    /// The kinds of change that it names. None means any.
    pub kinds: Vec<ChangeKind>,
    pub names_pods: bool,
    pub names_nodes: bool,
    /// Whether it asks if pods or nodes are up, and not if the trouble is confined to one.
    pub asks_about_readiness: bool,
    /// Whether it asks if a service is well, and not if it is the cause.
    pub asks_about_health: bool,
    pub asks_about_latency: bool,
    pub asks_why: bool,
    pub asks_to_roll_back: bool,
}

fn singular(word: &str) -> &str {
    word.strip_suffix('s')
        .filter(|rest| !rest.is_empty() && *rest != "i")
        .unwrap_or(word)
}

fn has(list: &str, word: &str) -> bool {
    list.split_whitespace()
        .any(|known| known == word || known == singular(word))
}

fn topic_of(word: &str) -> Option<Topic> {
    let found = KEYWORDS.iter().find(|(_, words)| has(words, word));
    found.map(|(topic, _)| *topic)
}

/// Finds the services that a word means: by the whole name, or by its first part, as people say "payments" for
/// payment-service. A part that is also a keyword counts only before "service" or "api".
fn services_for<'a>(word: &str, next: &str, services: &'a [String]) -> Vec<&'a String> {
    let whole = services.iter().find(|name| name.to_lowercase() == word);
    let is_plain = topic_of(word).is_none() && !has(FILLER, word);
    let is_marked = has("service api", next);
    if let Some(name) =
        whole.filter(|_| is_plain || is_marked || topic_of(word) != Some(Topic::Impact))
    {
        return vec![name];
    }
    let begins_with_it = |name: &&String| {
        let name = name.to_lowercase();
        let first = name
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .split(['-', '_', '.'])
            .next();
        first.is_some_and(|first| singular(first) == singular(word))
    };
    services
        .iter()
        .filter(begins_with_it)
        .filter(|_| is_plain || is_marked)
        .collect()
}

impl Question {
    /// Returns `None` if the question is not understood.
    pub fn read(text: &str, services: &[String]) -> Option<Question> {
        let text = text
            .to_lowercase()
            .replace('’', "'")
            .replace("n't", "")
            .replace("'s", "");
        let parts =
            text.split(|letter: char| !letter.is_alphanumeric() && !"-_./".contains(letter));
        let words = Vec::from_iter(
            parts
                .map(|it| it.trim_matches(['.', '-']))
                .filter(|it| !it.is_empty()),
        );
        let mut question = Question::default();
        let mut topics = Vec::new();
        for (index, word) in words.iter().enumerate() {
            let named = services_for(word, words.get(index + 1).unwrap_or(&""), services);
            let follows_service = *word == "api" && !question.services.is_empty();
            match (&named[..], topic_of(word)) {
                ([service], _) if question.services.contains(service) => {}
                ([service], _) => question.services.push((*service).clone()),
                ([_, _, ..], _) => return None,
                (_, Some(topic)) => topics.push((topic, *word)),
                _ if word.contains(|letter: char| letter.is_ascii_digit()) => {
                    question.values.push((*word).to_owned())
                }
                _ if has(FILLER, word) || follows_service || *word == "third-party" => {}
                _ => return None,
            }
            if has("redi postgre postgresql mysql mongodb", word) && named.is_empty() {
                question.systems.push(singular(word).to_owned());
            }
        }
        let says = |list: &str| words.iter().any(|word| has(list, word));
        let kinds = KINDS_OF_CHANGE.iter().filter(|(_, list)| says(list));
        question.kinds = kinds.map(|(kind, _)| *kind).collect();
        question.names_pods = says("pod instance replica cluster");
        question.names_nodes = says("node host machine cluster");
        question.asks_about_readiness = (question.names_pods || question.names_nodes)
            && says("healthy normal ok okay fine down up starting");
        // In "Did web's deploy cause the errors in api?" only one of the two is asked about.
        if question.services.len() > 1 && !says("and or") {
            return None;
        }
        let is_asked = |topic: Topic| topics.iter().any(|(asked, _)| *asked == topic);
        let causes = [
            Topic::Change,
            Topic::Location,
            Topic::Database,
            Topic::Dependency,
            Topic::Traffic,
        ];
        question.topics = causes
            .into_iter()
            .filter(|topic| is_asked(*topic))
            .collect();
        let is_version = |value: &String| value.starts_with('v') || value.contains('.');
        if question.topics.is_empty()
            && question.values.iter().any(is_version)
            && !is_asked(Topic::NextStep)
        {
            question.topics.push(Topic::Change);
        }
        let takes_values = question
            .topics
            .iter()
            .any(|it| matches!(it, Topic::Change | Topic::Location));
        if !question.values.is_empty() && !takes_values {
            return None;
        }
        if !question.topics.is_empty() {
            // "Bad" describes the cause, as in "a bad deploy". Any other such word asks something else about it.
            let asks_more = |(topic, word): &(Topic, &str)| {
                let is_aside = *word == "bad" || (*word == "affected" && is_asked(Topic::Location));
                matches!(
                    topic,
                    Topic::Impact | Topic::Present | Topic::Onset | Topic::NextStep
                ) && !is_aside
            };
            let asks_for_a_fact = says("many much")
                || words
                    .windows(2)
                    .any(|pair| has("what which", pair[0]) && has("version", pair[1]));
            return (!topics.iter().any(asks_more) && !asks_for_a_fact).then_some(question);
        }
        let others = [
            Topic::NextStep,
            Topic::Onset,
            Topic::Impact,
            Topic::Present,
            Topic::Cause,
        ];
        question
            .topics
            .extend(others.into_iter().find(|topic| is_asked(*topic)));
        question.asks_about_health =
            says("healthy normal ok okay fine down up slow failing starting");
        question.asks_why = says("why");
        question.asks_about_latency = says("slow slowness latency");
        question.asks_to_roll_back = says("roll rollback");
        if question.topics.is_empty() && !question.services.is_empty() {
            question.topics.push(Topic::Cause);
        }
        (!question.topics.is_empty()).then_some(question)
    }
}

#[cfg(test)]
mod tests {
    use super::Topic::*;
    use super::*;

    #[test]
    fn a_question_is_understood_whole_or_not_at_all() {
        let services = [
            "frontend",
            "checkout-api",
            "payment-service",
            "user-service",
            "order-api",
            "order-worker",
        ]
        .map(String::from);
        type Reading<'a> = Option<(&'a [Topic], &'a [&'a str])>;
        let cases: &[(&str, Reading)] = &[
            ("Are users affected?", Some((&[Impact], &[]))),
            (
                "Is the user service affected?",
                Some((&[Impact], &["user-service"])),
            ),
            (
                "Did the frontend deploy cause it?",
                Some((&[Change], &["frontend"])),
            ),
            (
                "Was it checkout-api's release?",
                Some((&[Change], &["checkout-api"])),
            ),
            ("Is v2.31 to blame?", Some((&[Change], &[]))),
            (
                "What about payments?",
                Some((&[Cause], &["payment-service"])),
            ),
            ("Is it still happening?", Some((&[Present], &[]))),
            ("When did it start?", Some((&[Onset], &[]))),
            ("What should we do?", Some((&[NextStep], &[]))),
            (
                "Isn't it the DB or a bad pod?",
                Some((&[Location, Database], &[])),
            ),
            ("Did the billing deploy cause it?", None),
            ("Did the frontend deploy cause the checkout errors?", None),
            (
                "Is it frontend or checkout?",
                Some((&[Cause], &["frontend", "checkout-api"])),
            ),
            ("How many pods are down?", None),
            ("What version is checkout-api?", None),
            ("Is it orders?", None),
            ("When was the last deploy?", None),
            ("Did we lose customer data?", None),
            ("Is the database backup done?", None),
            ("Are there 500s?", None),
            ("?", None),
        ];
        for (text, expected) in cases {
            let read = Question::read(text, &services).map(|it| (it.topics, it.services));
            let expected = expected.map(|(topics, names)| {
                (
                    topics.to_vec(),
                    Vec::from_iter(names.iter().map(|it| it.to_string())),
                )
            });
            assert_eq!(read, expected, "{text}");
        }
    }
}
