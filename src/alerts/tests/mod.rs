mod grouping;
mod silences;
mod webhooks;
