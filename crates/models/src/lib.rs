//! One adapter per model API, with retries and the model catalogue.
