//! How a client meets a Service.
