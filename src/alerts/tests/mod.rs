mod grouping;
mod rules;
mod webhooks;
