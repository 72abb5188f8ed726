//! One state of an Application: its sources, each at a commit or a chart version.

use serde_json::{Value, json};
use sitrep_model::template_version;

use crate::kubernetes::object::{items, text};
use crate::versions::{image_tag_in_values, image_tag_keys};

const SHORT_COMMIT_CHARS: usize = 7;
const MIN_COMMIT_CHARS: usize = 40;

#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    sources: Vec<Value>,
    /// The commit or chart version of each source.
    revisions: Vec<Value>,
    is_multi_source: bool,
}

/// An image tag that a source sets in place of the one in its manifests.
struct ImageOverride {
    /// The JSON pointer, within the source, of the field that sets it.
    pointer: String,
    tag: String,
}

impl Revision {
    /// Reads an entry of the history, or the result of a sync.
    pub fn of(entry: &Value) -> Revision {
        Revision::from_parts(entry, entry)
    }

    /// Reads what a sync would deploy now.
    pub fn desired(application: &Value) -> Revision {
        Revision::from_parts(&application["spec"], &application["status"]["sync"])
    }

    fn from_parts(sources: &Value, revisions: &Value) -> Revision {
        if items(&sources["sources"]).is_empty() {
            return Revision {
                sources: vec![sources["source"].clone()],
                revisions: vec![revisions["revision"].clone()],
                is_multi_source: false,
            };
        }
        Revision {
            sources: items(&sources["sources"]).to_vec(),
            revisions: items(&revisions["revisions"]).to_vec(),
            is_multi_source: true,
        }
    }

    /// Checks whether there is enough to sync to. A sync that failed early has no revision.
    pub fn is_complete(&self) -> bool {
        self.sources.len() == self.revisions.len()
            && self.sources.iter().all(|it| it["repoURL"].is_string())
            && self.revisions.iter().all(|it| !text(it).is_empty())
    }

    /// Names the version: the service's image tag if a source overrides it, or else the chart version or the commit.
    pub fn version(&self, service: &str) -> String {
        let image = self
            .sources
            .iter()
            .find_map(|source| image_override(source, service));
        match image {
            Some(image) => image.tag,
            None => self.short_revisions(),
        }
    }

    /// Names the commits or chart versions with all overridden tags, such as "9f3a1c2 with image tag v2".
    pub fn label(&self) -> String {
        let overrides = self.sources.iter().flat_map(all_image_overrides);
        let tags: Vec<String> = overrides.map(|image| image.tag).collect();
        if tags.is_empty() {
            return self.short_revisions();
        }
        format!(
            "{} with image tag {}",
            self.short_revisions(),
            tags.join(", ")
        )
    }

    /// Returns the fields of a sync operation that select this state.
    pub fn sync_fields(&self) -> Value {
        if self.is_multi_source {
            json!({ "revisions": self.revisions, "sources": self.sources })
        } else {
            json!({ "revision": self.revisions[0], "source": self.sources[0] })
        }
    }

    /// Returns the JSON pointers, within the Application, of the fields that select the desired state and hold no secret.
    pub fn desired_pointers(&self) -> Vec<String> {
        let plural = if self.is_multi_source { "s" } else { "" };
        let mut pointers = vec![format!("/status/sync/revision{plural}")];
        for (index, source) in self.sources.iter().enumerate() {
            let prefix = if self.is_multi_source {
                format!("/spec/sources/{index}")
            } else {
                "/spec/source".to_owned()
            };
            pointers.push(format!("{prefix}/targetRevision"));
            for image in all_image_overrides(source) {
                pointers.push(format!("{prefix}{}", image.pointer));
            }
        }
        pointers
    }

    fn short_revisions(&self) -> String {
        let names: Vec<&str> = self.revisions.iter().map(|it| shorten(text(it))).collect();
        names.join("+")
    }
}

/// Shortens a commit or a digest, and leaves a chart version as it is.
fn shorten(revision: &str) -> &str {
    let hash = revision.trim_start_matches("sha256:");
    if hash.len() >= MIN_COMMIT_CHARS && hash.chars().all(|it| it.is_ascii_hexdigit()) {
        &hash[..SHORT_COMMIT_CHARS]
    } else {
        revision
    }
}

/// Finds the override that is for `service`: the one that names it, or else the only one.
fn image_override(source: &Value, service: &str) -> Option<ImageOverride> {
    let keys = image_tag_keys(service);
    let parameter = keys
        .iter()
        .find_map(|key| helm_parameters(source, |name| name == key).pop());
    if let Some(image) = parameter.or_else(|| helm_value(source, service)) {
        return Some(image);
    }
    let is_for_service = |image: &str| image.split(['=', '/', ':', '@']).any(|it| it == service);
    let is_only_image = items(&source["kustomize"]["images"]).len() == 1;
    kustomize_images(source, |image| is_only_image || is_for_service(image)).pop()
}

fn all_image_overrides(source: &Value) -> Vec<ImageOverride> {
    let mut overrides = helm_parameters(source, |name| name.ends_with("image.tag"));
    // A top-level key of the values can be a subchart, with an image of its own.
    let subcharts = source["helm"]["valuesObject"]
        .as_object()
        .into_iter()
        .flatten();
    for image in subcharts.filter_map(|(name, _)| helm_value(source, name)) {
        if overrides.iter().all(|known| known.pointer != image.pointer) {
            overrides.push(image);
        }
    }
    overrides.extend(kustomize_images(source, |_| true));
    overrides
}

fn helm_parameters(source: &Value, is_wanted: impl Fn(&str) -> bool) -> Vec<ImageOverride> {
    let mut overrides = Vec::new();
    for (index, parameter) in items(&source["helm"]["parameters"]).iter().enumerate() {
        let tag = text(&parameter["value"]);
        if is_wanted(text(&parameter["name"])) && !tag.is_empty() {
            overrides.push(ImageOverride {
                pointer: format!("/helm/parameters/{index}/value"),
                tag: tag.to_owned(),
            });
        }
    }
    overrides
}

fn helm_value(source: &Value, service: &str) -> Option<ImageOverride> {
    let (pointer, tag) = image_tag_in_values(&source["helm"]["valuesObject"], service)?;
    Some(ImageOverride {
        pointer: format!("/helm/valuesObject{pointer}"),
        tag,
    })
}

/// Reads overrides of the form `[OLD=]IMAGE:TAG`. One without a tag only renames an image.
fn kustomize_images(source: &Value, is_wanted: impl Fn(&str) -> bool) -> Vec<ImageOverride> {
    let mut overrides = Vec::new();
    for (index, entry) in items(&source["kustomize"]["images"]).iter().enumerate() {
        let image = text(entry).rsplit('=').next().unwrap_or_default();
        let has_tag = image.rsplit('/').next().is_some_and(|it| it.contains(':'));
        if has_tag && is_wanted(text(entry)) {
            overrides.push(ImageOverride {
                pointer: format!("/kustomize/images/{index}"),
                tag: template_version(|_| None, image),
            });
        }
    }
    overrides
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMIT: &str = "9f3a1c2d4e5f60718293a4b5c6d7e8f901234567";

    #[test]
    fn a_version_is_the_services_image_tag_or_a_chart_version_or_a_commit() {
        let parameters = json!([{ "name": "image.tag", "value": "v9" }, { "name": "cart.image.tag", "value": "v2" }]);
        for (source, version) in [
            (json!({}), "9f3a1c2"),
            (json!({ "helm": { "parameters": parameters } }), "v2"),
            (
                json!({ "helm": { "valuesObject": { "image": { "tag": "v3" } } } }),
                "v3",
            ),
            (
                json!({ "kustomize": { "images": ["app=registry.test:5000/shop:v4"] } }),
                "v4",
            ),
            (
                json!({ "kustomize": { "images": ["app=registry.test:5000/shop"] } }),
                "9f3a1c2",
            ),
            (
                json!({ "kustomize": { "images": ["shop/cart:v5", "shop/cart-db:v9"] } }),
                "v5",
            ),
            (
                json!({ "kustomize": { "images": ["shop/pay:v8", "shop/mail:v9"] } }),
                "9f3a1c2",
            ),
        ] {
            let revision = Revision::of(&json!({ "source": source, "revision": COMMIT }));
            assert_eq!(revision.version("cart"), version, "{source}");
        }
        let entry = json!({ "source": {}, "sources": [{ "chart": "cart" }, { "ref": "values" }], "revisions": ["1.4.0", COMMIT] });
        assert_eq!(Revision::of(&entry).version("cart"), "1.4.0+9f3a1c2");
    }
}
