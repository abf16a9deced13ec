"""What every gRPC server and client of Headend shares: channels, refusals, paging, filters and health."""
