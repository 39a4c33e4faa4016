# frozen_string_literal: true

# Sidekiq. The worker is `sidekiq --require ./sidekiq_jobs.rb --config sidekiq.yml`, and running
# this file makes the checks.

require 'sidekiq'
require 'sidekiq/api'

# Sidekiq reads REDIS_URL by itself.
if ENV.key?('SENTINELS')
  sentinels = ENV.fetch('SENTINELS').split(',').map do |address|
    host, port = address.split(':')
    { host:, port: port.to_i }
  end
  redis = { url: 'redis://mymaster', sentinels:, role: :master }
  Sidekiq.configure_server { |config| config.redis = redis }
  Sidekiq.configure_client { |config| config.redis = redis }
end

# Sidekiq keeps no results, so the jobs put theirs on a list.
module Results
  def self.push(result) = Sidekiq.redis { |redis| redis.rpush('results', result.to_s) }

  def self.pop
    sleep 0.02 until (result = Sidekiq.redis { |redis| redis.lpop('results') })
    result
  end
end

# Reports the square of a number.
class Square
  include Sidekiq::Job

  def perform(number) = Results.push(number * number)
end

# Reports when it ran.
class Clock
  include Sidekiq::Job

  def perform = Results.push(Time.now.to_f)
end

# Fails on its first try.
class Flaky
  include Sidekiq::Job

  def perform
    tries = Sidekiq.redis { |redis| redis.incr('tries') }
    raise 'not yet' if tries == 1

    Results.push("done on try #{tries}")
  end
end

def assert_equal(expected, actual)
  raise "expected #{expected.inspect}, got #{actual.inspect}" unless actual == expected
end

def assert_squares(count)
  assert_equal((1..count).map { |number| number * number }, Array.new(count) { Results.pop.to_i }.sort)
end

# Queues jobs once the waiting worker's node is frozen. Each must then be done, once.
def check_frozen_worker
  puts 'start the workers'
  Square.perform_async(0)
  assert_equal '0', Results.pop
  puts "freeze the worker's node"
  sleep 0.02 until File.exist?('frozen')
  (1..19).each { |number| Square.perform_async(number) }
  puts "kill the worker's node"
  assert_squares(19)
  puts 'passed'
end

$stdout.sync = true
if $PROGRAM_NAME == __FILE__ && ARGV == ['frozen']
  check_frozen_worker
elsif $PROGRAM_NAME == __FILE__
  Square.perform_async(2)
  Square.set(queue: 'high').perform_async(3)
  puts 'start the workers'
  assert_equal %w[9 4], [Results.pop, Results.pop]

  # Left alone, the first retry would wait for 15 seconds or more.
  Flaky.perform_async
  sleep 0.02 until (failed = Sidekiq::RetrySet.new.first)
  assert_equal 'not yet', failed['error_message']
  failed.retry
  assert_equal 'done on try 2', Results.pop

  due = Time.now.to_f + 1
  Clock.perform_at(due)
  raise 'the delayed job ran early' if Results.pop.to_f < due

  sleep 0.02 until Sidekiq::ProcessSet.new.any?
  assert_equal(%w[high default], Sidekiq::ProcessSet.new.first['queues'])
  puts 'passed'
end
