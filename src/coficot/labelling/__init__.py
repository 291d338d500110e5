"""`coficot label`: one page on which a person teaches a job, audits it and reviews its doubts."""
