"""What `init` creates: a rig's config, certificates, logins and the broker's settings."""
