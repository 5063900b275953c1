# The job that the server loads, and the steps that its caller runs.
require "sidekiq"
require "sidekiq/api"
require "timeout"

Sidekiq.options[:poll_interval_average] = 0.2

class Record
  include Sidekiq::Worker

  def perform(number)
    raise "this job always fails" if number.negative?

    Sidekiq.redis { |redis| redis.rpush("done", number) }
  end
end

def wait_until(what)
  Timeout.timeout(60, RuntimeError, "waited for #{what}") { sleep 0.05 until yield }
end

if $PROGRAM_NAME == __FILE__
  queues = %w[critical default low]
  30.times { |n| Record.set(queue: queues[n % 3]).perform_async(n) }
  Sidekiq::Client.push_bulk("class" => Record, "args" => (30...60).map { |n| [n] })
  Record.perform_in(0.5, 60)
  Record.set(retry: 0).perform_async(-1)

  done = -> { Sidekiq.redis { |redis| redis.lrange("done", 0, -1) }.map(&:to_i).sort }
  wait_until("the jobs") { done.call.size >= 61 }
  raise "these jobs ran: #{done.call}" unless done.call == (0..60).to_a

  wait_until("the dead job") { Sidekiq::DeadSet.new.size == 1 }
  wait_until("the heartbeat") { Sidekiq::ProcessSet.new.size == 1 }
  wait_until("the statistics") { Sidekiq::Stats.new.then { |s| [s.processed, s.failed, s.enqueued] == [62, 1, 0] } }
  puts "passed"
end
