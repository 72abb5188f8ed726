//! The card of people, with their roles and the links that let them in.

use leptos::prelude::*;
use sitrep_model::page::Settings;
use sitrep_model::{Actor, AuthMethod, Member, Permission, Role, format};

use super::functions::{CreatePasskeyLink, CreateSignInLink, RemovePerson, Secret, SetRole};
use super::secret::{NewSecret, show_in};
use crate::state::session;
use crate::ui::{
    Card, Choice, ConfirmButton, Copyable, Form, FormAction, Hidden, Menu, PasskeyField, Rows,
    avatar, memo,
};

#[component]
pub fn People(settings: Memo<Settings>) -> impl IntoView {
    let me = settings.read_untracked().me.clone();
    let is_admin = me.role.may(Permission::Administer);
    let remark = if is_admin {
        "Making a link or raising a role takes your passkey"
    } else {
        ""
    };
    let from_terminal = (is_admin && me.passkeys == 0).then(|| {
        view! {
            <div class="padded stack commands">
                <p>"You have no passkey, so make a sign-in link for someone on the server:"</p>
                <Copyable text=session().command("login --name NAME") />
            </div>
        }
    });
    view! {
        <Card heading="People" remark>
            <Rows
                each=move || settings.read().people.clone()
                key=|member| member.person.id.to_string()
                let:member
            >
                <PersonRow member me=settings.read_untracked().me.clone() />
            </Rows>
            {from_terminal}
        </Card>
    }
}

fn facts(member: &Member) -> String {
    let passkeys = match member.passkeys {
        0 => "No passkey".to_owned(),
        count => format::count(count as usize, "passkey"),
    };
    match member.auth_method {
        AuthMethod::Link => passkeys,
        AuthMethod::Provider => format!("{passkeys} · role from the identity provider"),
        AuthMethod::Guest => format!("{passkeys} · guest of the demo"),
    }
}

#[component]
fn PersonRow(member: Memo<Member>, me: Member) -> impl IntoView {
    let secret = RwSignal::new(None);
    let first = member.get_untracked();
    let is_admin = me.role.may(Permission::Administer);
    let role = if is_admin && first.auth_method != AuthMethod::Provider {
        view! { <RoleMenu member /> }.into_any()
    } else {
        view! {
            <span class="tag" title=move || member.read().role.purpose()>
                {move || member.read().role.name()}
            </span>
        }
        .into_any()
    };
    let has_passkey = me.passkeys > 0;
    let actions = (is_admin && first.person != me.person).then(|| {
        view! { <PersonActions member=first.clone() has_passkey secret /> }
    });
    view! {
        <div class="row">
            {avatar(&Actor::Person(first.person.clone()))} <span class="what">
                <strong>{first.person.name.clone()}</strong>
                <span class="muted">{move || facts(&member.read())}</span>
            </span> {actions} {role}
        </div>
        <NewSecret secret />
    }
}

#[component]
fn RoleMenu(member: Memo<Member>) -> impl IntoView {
    let person = member.get_untracked().person;
    let chosen = memo(member, |member| member.role.name().to_owned());
    let choice = |role: Role| Choice {
        hint: Some(role.purpose()),
        ..Choice::new(role.name(), role.name())
    };
    let choices = Role::ALL.map(choice).to_vec();
    let action = FormAction::<SetRole>::new();
    view! {
        <Form action>
            <Hidden name="id" value=person.id.to_string() />
            <PasskeyField />
            <Menu name="role" label=format!("Role of {}", person.name) chosen choices>
                {chosen}
            </Menu>
        </Form>
    }
}

/// `has_passkey` is about the admin, who needs one to make a link for someone else.
#[component]
fn PersonActions(
    member: Member,
    has_passkey: bool,
    secret: RwSignal<Option<Secret>>,
) -> impl IntoView {
    let sign_in_link = FormAction::<CreateSignInLink>::on_success(show_in(secret));
    let passkey_link = FormAction::<CreatePasskeyLink>::on_success(show_in(secret));
    let remove = FormAction::<RemovePerson>::new();
    let id = member.person.id;
    let name = member.person.name;
    let link_fields = |label: &'static str| {
        view! {
            <Hidden name="id" value=id.to_string() />
            <PasskeyField />
            <button
                class="button"
                aria-label=format!("{label}: {name}")
                title=(!has_passkey).then_some("This takes a passkey of your own")
                disabled=!has_passkey
            >
                {label}
            </button>
        }
        .into_any()
    };
    let sign_in_fields = link_fields("Sign-in link");
    let passkey_fields = link_fields("Passkey link");
    view! {
        {(member.auth_method == AuthMethod::Link)
            .then(|| view! { <Form action=sign_in_link>{sign_in_fields}</Form> })}
        <Form action=passkey_link>{passkey_fields}</Form>
        <Form action=remove>
            <Hidden name="id" value=id.to_string() />
            <ConfirmButton
                id=format!("remove-person-{id}")
                verb="Remove"
                object=name
                consequence="This ends their sessions, passkeys and agent tokens."
            />
        </Form>
    }
}
